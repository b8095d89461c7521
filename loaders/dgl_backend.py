"""The guard around every first import of DGL."""

import os
from contextlib import AbstractContextManager

from igb.errors import needs_extra


def needs_dgl() -> AbstractContextManager[None]:
    """Choose DGL's backend, and wrap imports as `needs_extra` does."""
    # Left unset, DGL announces its default on standard output and writes it to the home folder.
    os.environ.setdefault("DGLBACKEND", "pytorch")
    return needs_extra("dgl")
