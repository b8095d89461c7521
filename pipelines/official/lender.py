"""Take the papers' features, most of large and full, from an import of the other type.

Nothing vouches for imported files. So rows are compared with the host's, any published MD5 is
checked as if they had been fetched, and the labels, ids and citations come from the host.
"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from igb import progress, store
from igb.errors import DamagedDatasetError, IGBError
from igb.pipelines.official import assemble, release, sibling
from igb.pipelines.official.npy import Form
from igb.pipelines.official.remote import ChecksumError, RemoteFile
from igb.pipelines.official.transfer import Transfer
from igb.store import Dataset, files
from igb.store.array import StoredArray
from igb.store.array_writer import ArrayWriter
from igb.store.layout import Layout

_SAMPLES = 64


def find(
    target: Path, options: Mapping[str, Any], remote: RemoteFile, distrust: bool
) -> Dataset | None:
    """Return an import whose papers' features look like `remote`. The rest is as `sibling.find`."""
    for path in sibling.places(target) if remote.has_ranges else ():
        try:
            other = store.open(path)
            if not (_is_candidate(other, options) and _features(other).extents):
                continue
        except (IGBError, OSError):  # Not a dataset, or a damaged one.
            continue
        if _agrees(_features(other), remote) and not (distrust and store.verify(other).problems):
            return other
    return None


def copied_bytes(other: Dataset, target: Path) -> int:
    """Return the disk that the features need. A download never depends on linked files."""
    stored = _features(other)
    return stored.nbytes if "link" in stored.record or not sibling.is_near(other, target) else 0


def paper_shards(transfer: Transfer, other: Dataset | None) -> tuple[Form, ArrayWriter]:
    """Complete the papers' features: from an import if that holds up, and else from the host."""
    # Both outlive a stop, after which the import may be gone.
    lent, refused = (transfer.draft.scratch / name for name in ("lent", "refused"))
    lend = partial(_lend, _features(other), other.name, lent) if other else None
    try:
        result = transfer.to_shards("paper", None if refused.exists() else lend)
    except ChecksumError:
        if not lent.exists():
            raise
        progress.say(f"The features of {lent.read_text()} are not the published ones.")
        lent.replace(refused)
        result = transfer.to_shards("paper")
    if lent.exists():
        assemble.report(transfer.draft)["paper_features_from"] = lent.read_text()
    return result


def _lend(stored: StoredArray, name: str, lent: Path, writer: ArrayWriter, shard: int) -> bool:
    if stored.layout != writer.layout:
        return False
    if not lent.exists():
        with files.atomic_file(lent) as file:
            file.write(name.encode())
    try:
        writer.take_shard(shard, stored)
    except DamagedDatasetError:  # The host has that shard too.
        return False
    return True


def _is_candidate(other: Dataset, options: Mapping[str, Any]) -> bool:
    made, official = (
        other.manifest["provenance"],
        other.manifest["features"].get(release.FEATURE_SET),
    )
    return (
        made["command"] == "import"
        and made["options"]["size"] == options["size"]
        and made["options"]["type"] != options["type"]
        and not (other.synthetic or made["report"].get("from_export"))
        and official is not None
        and official["made"] == release.FEATURES_MADE
        and _features(other).layout == Layout.plan(_features(other).shape, np.float32)
    )


def _agrees(stored: StoredArray, remote: RemoteFile) -> bool:
    """Whether the sizes differ by no more than a header, and rows from all over are equal."""
    header, size = remote.version.size - stored.nbytes, stored.layout.row_bytes
    rows = np.linspace(0, stored.shape[0] - 1, _SAMPLES).astype(np.int64).tolist()
    theirs = (remote.chunks(header + row * size, header + (row + 1) * size) for row in rows)
    return 0 <= header < size and all(
        b"".join(chunks) == stored.mapped[row].tobytes()
        for row, chunks in zip(rows, theirs, strict=True)
    )


def _features(other: Dataset) -> StoredArray:
    return other.features("paper", release.FEATURE_SET).stored
