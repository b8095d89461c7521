"""Unpack an official tarball in one pass, with its features going straight into their shards.

A member's name only tells which of the release's files it is. It never becomes a path, and links
and devices are passed over, so nothing can land outside the dataset.
"""

import gzip
import shutil
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import cast

from isal import igzip, isal_zlib

from igb import progress
from igb.errors import InputError
from igb.pipelines.official import assemble, features, release
from igb.pipelines.official.folder import Contents, OfficialFolder
from igb.pipelines.official.npy import bad_file
from igb.pipelines.official.origin import adopt
from igb.pipelines.space import check_space
from igb.store import Draft
from igb.store.sizes import SIZES

# What a dataset takes while it is made, for each byte of its archive.
UNPACKED_RATIO = 1.4
_KINDS = {name: kind for kind, name in release.FEATURES.items()}
_COPY_BYTES = 1 << 20
_IsalError = cast(type[Exception], isal_zlib.error)  # Its stub has it as an instance.


def import_archive(
    draft: Draft, path: Path, origin: str, size: str | None, heterogeneous: bool | None, seed: int
) -> None:
    """Fill a draft from the archive at `path`, which messages call `origin`."""
    folder = OfficialFolder(draft.scratch / "unpacked", origin)
    shutil.rmtree(folder.path, ignore_errors=True)
    files = release.PAPER_FILES if heterogeneous is False else release.FILES
    wanted = (*files, release.EXPORT_RECORD)
    forms, writers, seen = {}, {}, []
    with _opened(path, origin) as (archive, show_progress):
        for member in archive:
            parts = PurePosixPath(member.name).parts
            name = "/".join(parts[-2:]).removeprefix("processed/")
            is_other_size = size and any(part in SIZES and part != size for part in parts[-4:-2])
            if name not in wanted or not member.isfile() or is_other_size:
                continue
            if name in seen:
                raise InputError(f"{origin} holds {name} twice. Choose one size with --size.")
            seen.append(name)
            check_space(draft.stage, member.size)
            file = cast(BufferedReader, archive.extractfile(member))
            if kind := _KINDS.get(name):
                form, writer = features.open_stream(
                    draft, kind, file, member.size, folder.describe(name)
                )
                for shard in writer.missing_shards():
                    writer.write_shard(shard, form.blocks(file, writer.layout.rows(shard)))
                    show_progress()
                forms[kind], writers[kind] = form, writer
            else:
                (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder.path / name).open("wb") as copy:
                    shutil.copyfileobj(file, copy, _COPY_BYTES)
    contents = Contents.of(seen, origin, heterogeneous)
    assemble.check_files(folder, contents, forms)
    draft.set_nodes({kind: forms[kind].shape[0] for kind in contents.node_types})
    writers = {kind: writers[kind] for kind in contents.node_types}
    assemble.set_features(draft, writers, forms["paper"].name)
    assemble.write_graph(draft, folder, contents, seed)
    adopt(draft, folder.path)


@contextmanager
def _opened(path: Path, origin: str) -> Iterator[tuple[tarfile.TarFile, Callable[[], None]]]:
    with path.open("rb") as raw, progress.step("Unpacking", path.stat().st_size) as advance:
        is_gzip = raw.peek(2).startswith(b"\x1f\x8b")
        stream = igzip.open(raw) if is_gzip else raw  # type: ignore[no-untyped-call]
        shown = 0

        def show_progress() -> None:
            nonlocal shown
            advance(raw.tell() - shown)
            shown = raw.tell()

        try:
            with tarfile.open(fileobj=stream, mode="r:") as archive:
                yield archive, show_progress
            while stream.read(_COPY_BYTES):  # Gzip's checksum comes last.
                pass
        except (tarfile.TarError, EOFError, gzip.BadGzipFile, _IsalError) as error:
            raise bad_file(origin, f"is not a whole .tar or .tar.gz archive ({error})") from None
