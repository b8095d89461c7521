"""Put the official features into shards, or link to them where they lie."""

from collections.abc import Iterator, Mapping
from io import BufferedReader

import dask.system
import numpy as np

from igb.errors import InputError
from igb.pipelines.official import release
from igb.pipelines.official.folder import OfficialFolder, check_features
from igb.pipelines.official.npy import Form, NpyFile, bad_file, read_form
from igb.pipelines.runner import ThreadRunner
from igb.store import Draft
from igb.store.array_writer import ArrayWriter
from igb.store.linked import LinkWriter
from igb.store.manifest import LinkRecord
from igb.store.schema import Array

_TAIL_SAMPLES = 64


def array_path(node_type: str) -> str:
    """Return where a node type's features go in the dataset."""
    return f"features/{release.FEATURE_SET}/{node_type}"


def open_stream(
    draft: Draft, node_type: str, file: BufferedReader, size: int, name: str
) -> tuple[Form, ArrayWriter]:
    """Read the start of a feature file, and return its form and the writer for its rows."""
    form = read_form(file, size, name, (release.WIDTH,))
    check_features(form)
    return form, draft.array(array_path(node_type), form.shape, np.float32)


def copy_folder(
    draft: Draft, files: Mapping[str, NpyFile], tail: NpyFile | None, link: bool
) -> dict[str, ArrayWriter]:
    """Return the filled writers for files on disk. `tail` replaces the last rows of the papers."""

    def blocks(kind: str, rows: range) -> Iterator[Array]:
        end = len(files[kind]) - (len(tail) if tail and kind == "paper" else 0)
        yield from _read(files[kind], range(rows.start, min(rows.stop, end)))
        if tail and rows.stop > end:
            yield from _read(tail, range(max(rows.start - end, 0), rows.stop - end))

    def write(job: tuple[str, int]) -> None:
        kind, shard = job
        writers[kind].write_shard(shard, blocks(kind, writers[kind].layout.rows(shard)))

    writers = {k: draft.array(array_path(k), f.form.shape, np.float32) for k, f in files.items()}
    if link:
        writers = {kind: _link_writer(writers[kind], file) for kind, file in files.items()}
    jobs = [(kind, shard) for kind, writer in writers.items() for shard in writer.missing_shards()]
    # Spare threads keep the cores busy while others wait for the disk.
    runner = ThreadRunner(min(dask.system.CPU_COUNT + 2, 16))
    runner.map("Checksumming linked features" if link else "Copying features", write, jobs)
    return writers


def check_linkable(file: NpyFile) -> None:
    """Raise unless loaders can read a file's rows as they are."""
    if file.form.dtype != "<f4" or file.form.offset % 4:
        raise InputError(f"{file.path} is not plain float32. Import it without --link.")


def has_stale_tail(papers: Array) -> bool:
    """Whether these are full's paper features from before their last rows were filled in."""
    if len(papers) != release.FULL.papers:
        return False
    rows = np.linspace(len(papers) - release.FULL.tail_rows, len(papers) - 1, _TAIL_SAMPLES)
    return not papers[rows.astype(np.int64)].any(axis=1).all()


def stale_tail(name: str) -> InputError:
    """Return the error for features that `has_stale_tail`."""
    return InputError(
        f"{name} is a copy from before 7 November 2023: the features of its last "
        f"{release.FULL.tail_rows:,} papers are missing. Put the release's {release.TAIL} beside "
        "it and import the folder without --link, or get the file again (docs/downloading.md)."
    )


def find_tail(folder: OfficialFolder, link: bool) -> NpyFile | None:
    """Return the file that mends a stale tail, if the papers' features have one."""
    papers, path = folder.features(), folder.path / release.TAIL
    if not has_stale_tail(papers.map()):
        return None
    if link or not path.is_file():
        raise stale_tail(papers.form.name)
    tail = NpyFile.open(path, str(path), (release.WIDTH,))
    check_features(tail.form)
    if tail.form.shape != (shape := (release.FULL.tail_rows, papers.form.shape[1])):
        raise bad_file(path, f"has the shape {tail.form.shape}, not {shape}")
    return tail


def _read(file: NpyFile, rows: range) -> Iterator[Array]:
    with file.path.open("rb") as opened:
        yield from file.form.blocks(opened, rows)


def _link_writer(writer: ArrayWriter, file: NpyFile) -> ArrayWriter:
    path = file.path.resolve()
    link = LinkRecord(file=str(path), offset=file.form.offset, modified_ns=path.stat().st_mtime_ns)
    return LinkWriter(writer.path, writer.folder, writer.receipts, writer.layout, link)
