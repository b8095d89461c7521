"""The dataset format: its schema, and reading, writing and verifying it (docs/format.md)."""

from igb.store.dataset import Dataset, open
from igb.store.draft import Draft, create, edit
from igb.store.home import home, list_datasets
from igb.store.verify import verify

__all__ = ["Dataset", "Draft", "create", "edit", "home", "list_datasets", "open", "verify"]
