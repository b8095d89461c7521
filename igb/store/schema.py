"""The names and types that academic graphs use."""

import re
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from igb.errors import InputError, NodeIdError

Array: TypeAlias = NDArray[Any]
EdgeType: TypeAlias = tuple[str, str, str]

NODE_TYPES: Final = ("paper", "author", "institute", "fos", "journal", "conference")
RELATIONS: Final = {
    "cites": ("paper", "paper"),
    "written_by": ("paper", "author"),
    "affiliated_to": ("author", "institute"),
    "topic": ("paper", "fos"),
    "published": ("paper", "journal"),
    "venue": ("paper", "conference"),
}
PARTS: Final = ("train", "val", "test")
TASK_ALIASES: Final = {"19": "coarse", "2983": "fine"}
UNLABELLED: Final = -1
UNKNOWN_YEAR: Final = -1
# Sorting packs both ends of an edge into 64 bits. The largest official type has 277M nodes.
MAX_NODES: Final = 2**32 - 1
NAME: Final = r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,119}"


def check_name(kind: str, name: str) -> str:
    """Return `name` if it can be part of a file name."""
    if not isinstance(name, str) or not re.fullmatch(NAME, name):
        raise InputError(
            f"{name!r} cannot name a {kind}: use up to 120 letters, digits and _ . + -, "
            "starting with a letter or a digit."
        )
    return name


def id_dtype(num_nodes: int) -> np.dtype[Any]:
    """Return the type in which ids of that many nodes are stored."""
    return np.dtype(np.int32 if num_nodes <= 2**31 else np.int64)


def node_ids(ids: ArrayLike, num_nodes: int, what: str) -> NDArray[np.int64]:
    """Return integer ids, or the ids that a boolean mask selects, checked against `num_nodes`."""
    array = np.asarray(ids)
    if array.dtype == bool:
        if array.shape != (num_nodes,):
            raise NodeIdError(f"{what}: the mask has shape {array.shape}, not ({num_nodes},).")
        return np.flatnonzero(array)
    if array.size:
        if array.dtype.kind not in "iu":
            raise InputError(f"{what}: node ids must be integers, not {array.dtype}.")
        if (
            array.dtype == np.uint8
            and array.shape == (num_nodes,)
            and array.max() <= 1 < len(array) - 1
        ):
            raise InputError(f"{what}: this looks like a mask. Give it as bool, or ids as int64.")
        for extreme in (int(array.min()), int(array.max())):
            if not 0 <= extreme < num_nodes:
                raise NodeIdError(
                    f"{what}: id {extreme} is out of range for {num_nodes} nodes. "
                    "Node ids are row numbers, counted from 0."
                )
    return array.astype(np.int64, copy=False)
