"""The rows of one node type in one feature set."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from igb.errors import FormatVersionError
from igb.store.array import StoredArray
from igb.store.manifest import FeatureRecord
from igb.store.schema import Array, node_ids


class Features:
    """Index it like a NumPy array. Only the rows asked for are read, and they come as a copy."""

    dtype = np.dtype(np.float32)
    ndim = 2

    def __init__(self, name: str, record: FeatureRecord, stored: StoredArray) -> None:
        if record["encoding"] != "float32":
            raise FormatVersionError(
                f"The feature set {name!r} has the encoding {record['encoding']!r}, which this "
                "release cannot read. Upgrade igb."
            )
        self.name = name
        self.stored = stored
        self.shape = (stored.shape[0], record["width"])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        rows, *columns = key if isinstance(key, tuple) else (key,)
        if isinstance(rows, slice) or rows is Ellipsis:
            whole = rows is Ellipsis or rows.indices(len(self)) == (0, len(self), 1)
            if whole and not columns:
                return self.stored.read()
            return np.array(self.stored.mapped[key])
        # NumPy would take -1, the usual mark of a missing node, for the last row.
        ids = node_ids(rows, len(self), f"Features {self.name!r}")
        if columns:
            return np.array(self.stored.mapped[(ids, *columns)])
        return self.stored.mapped.take(ids, axis=0)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"Features({self.name!r}, shape={self.shape}, dtype={self.dtype})"
