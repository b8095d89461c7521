"""The files of a source, on a disk or behind any fsspec URL."""

import io
import lzma
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import fsspec
from fsspec.compression import compr
from fsspec.utils import infer_compression
from isal import igzip, isal_zlib

from igb.errors import InputError, MissingExtraError
from igb.store.manifest import GRAPH, TABLES

# Text may have stray NUL bytes, but a whole sector of them was never written.
ZEROS = bytes(512)
_HEAD_BYTES = 64 << 10
# ISA-L inflates three times as fast as zlib.
_OPENERS: dict[str | None, Any] = {**compr, "gzip": igzip.open}
_DAMAGE: tuple[Any, ...] = (EOFError, igzip.BadGzipFile, isal_zlib.error, lzma.LZMAError)
_CHANGE_MARKS = ("mtime", "ETag", "etag", "LastModified", "last_modified", "updated")
# wget keeps a link's query in the file's name, and that of a pre-signed link is a secret.
_QUERY = re.compile(r"[?@][\w-]+=.*|\?[^/]*$")


@dataclass(frozen=True)
class File:
    """An input file. `name` is its path inside the source, and `version` changes when it does."""

    system: Any
    path: str = field(repr=False)
    name: str
    size: int
    version: str

    @property
    def parts(self) -> tuple[str, ...]:
        """The folders and the base name, in lower case."""
        return PurePosixPath(self.name.lower()).parts

    @property
    def compression(self) -> str | None:
        """What its extension says, which a part's number may follow."""
        found: str | None = infer_compression(re.sub(r"\.\d+$", "", self.name))
        return found

    def damaged(self, how: str) -> InputError:
        """Return the error for a file that did not arrive whole."""
        return InputError(f"{self.name} is truncated or damaged ({how}). Fetch it again.")

    @contextmanager
    def open(self, read_ahead: int = 16 << 20) -> Iterator[BinaryIO]:
        """Yield the file's bytes, decompressed as its extension says."""
        if re.search(r"\.(zip|7z|rar|tgz|tar(\.\w+)?)$", self.parts[-1]):
            raise InputError(
                f"{self.name} is an archive of files. Unpack it, and move it out of the folder."
            )
        if self.compression and not self.size and self.system.size(self.path) == 0:
            raise self.damaged("it has 0 bytes")
        try:
            with self.system.open(self.path, "rb", block_size=read_ahead) as raw:
                yield io.BufferedReader(_OPENERS[self.compression](raw, mode="r"))
        except _DAMAGE as error:
            raise self.damaged(str(error)) from None

    def first_lines(self) -> list[bytes]:
        """Return the lines that begin in the first 64 KiB, from which to tell the layout."""
        with self.open(_HEAD_BYTES) as file:
            head = file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES << 9)
        if head and ZEROS.startswith(head[: len(ZEROS)]):
            raise self.damaged("it begins with NUL bytes")
        if head.startswith(b"\x1f\x8b"):
            raise InputError(f"{self.name} is packed with gzip. Add .gz to its name.")
        return head.removeprefix(b"\xef\xbb\xbf").replace(b"\0", b"").split(b"\n")

    def chunks(self, size: int) -> list["Chunk"]:
        """Cut plain text into chunks of about `size` bytes. Any other file is one chunk."""
        if self.compression or self.parts[-1].endswith(".parquet") or not self.size:
            return [Chunk(self, 0, sys.maxsize)]
        count = -(-self.size // size)
        bounds = [self.size * number // count for number in range(count + 1)]
        return [Chunk(self, start, stop) for start, stop in pairwise(bounds)]


@dataclass(frozen=True)
class Chunk:
    """The lines of a file that begin in a range of bytes: what one task reads."""

    file: File
    start: int
    stop: int

    @property
    def size(self) -> int:
        return min(self.stop, self.file.size) - self.start


def list_files(location: str | os.PathLike[str]) -> list[File]:
    """Return the file at `location`, or all under it but hidden ones and datasets', by name."""
    shown = re.sub(r"(?<=://)[^/]*@|\?.*", "", os.fspath(location))  # A URL may hold a secret.
    try:
        system, root = fsspec.url_to_fs(os.fspath(location))
    except ImportError as error:
        raise MissingExtraError(f"To read {shown}: {error}") from None
    except ValueError as error:
        raise InputError(f"Cannot read {shown}: {error}.") from None
    system.invalidate_cache()
    if not system.exists(root):
        raise InputError(f"{shown} does not exist. Give the folder that holds the source's files.")
    files = []
    for path, info in _walk(system, root, frozenset()):
        inside = _QUERY.sub("", path.removeprefix(root)).strip("/")
        name = inside or PurePosixPath(_QUERY.sub("", path)).name
        if not any(part.startswith((".", "__MACOSX")) for part in name.split("/")):
            marks = [str(info[mark]) for mark in _CHANGE_MARKS if mark in info]
            files.append(File(system, path, name, info["size"] or 0, " ".join(marks)))
    return sorted(_outside_datasets(files), key=lambda file: file.name)


def _outside_datasets(files: list[File]) -> list[File]:
    """A dataset that was built into a source's folder is no part of the source."""
    roots = {file.name.partition(f"{GRAPH}/")[0] for file in files if f"{GRAPH}/" in file.name}
    own = tuple(f"{root}{folder}/" for root in roots for folder in (GRAPH, TABLES))
    return [file for file in files if not file.name.startswith(own)]


def _walk(system: Any, root: str, seen: frozenset[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield files with their details. fsspec does not follow links, which big dumps often use."""
    for path, info in system.find(root, detail=True).items():
        if not info.get("islink"):
            yield path, info or system.info(path)
        elif (target := os.path.realpath(path)) not in seen:
            if not system.exists(target):
                link, target = _QUERY.sub("", path), _QUERY.sub("", target)
                raise InputError(f"{link} is a link to {target}, which does not exist.")
            for inner, details in _walk(system, target, seen | {target}):
                yield path + inner.removeprefix(target), details
