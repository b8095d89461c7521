"""Find the sources' files, and build a dataset of them."""

import errno
import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import TypeAlias

from igb import store
from igb.errors import IGBError, InputError
from igb.pipelines.build import rulings as user_rulings
from igb.pipelines.build import stages
from igb.pipelines.build.checkpoints import Checkpoints
from igb.pipelines.build.files import list_files
from igb.pipelines.build.job import Job, Sizes
from igb.pipelines.build.reading import Piece
from igb.pipelines.build.source import Reader, known_sources
from igb.pipelines.cluster import cluster, memory_bytes
from igb.pipelines.runner import Runner
from igb.store.draft import check_target
from igb.store.manifest import TABLES, Provenance, Source

Location: TypeAlias = str | os.PathLike[str]

SYNTHETIC_MARKER = "synthetic.txt"


def build(
    out: Location,
    mag: Location | None = None,
    s2: Location | None = None,
    openalex: Location | None = None,
    *,
    rulings: Location | None = None,
    keep_families: bool = False,
    label_topics: bool = False,
    max_bad_share: float = 0.01,
    seed: int = 0,
    scheduler: str | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    runner: Runner | None = None,
    sizes: Sizes | None = None,
    overwrite: bool = False,
    **other_sources: Location | None,
) -> store.Dataset:
    """Build a dataset at `out` and return it. Its report is `manifest["provenance"]["report"]`.

    Args:
        mag, s2, openalex: Each source's folder, as a path or an fsspec URL. Give one or more.
        rulings: A CSV file that sets the coarse class of some papers.
        keep_families: Keep the versions of one work in MAG as separate papers.
        label_topics: Also link papers to the fields that their labels are made from.
        max_bad_share: Stop if more than this share of any table's rows cannot be read.
        seed: For the splits.
        scheduler: The address of a Dask cluster whose workers all see the sources and `out`.
        workers, memory: The local cluster's processes, and their total memory, such as "6GiB".
        runner, sizes: Where to run the tasks in place of a cluster, and how large to make them.
    """
    root = Path(out).expanduser().absolute()
    if "://" in os.fspath(out):
        raise InputError("The output must be a path on a disk, not a URL. Copy it there later.")
    check_target(root, overwrite)
    if not 0 <= max_bad_share <= 1:
        raise InputError(f"max_bad_share is a share from 0 to 1, not {max_bad_share}.")
    limit = None if memory is None else memory_bytes(memory)
    locations = {"mag": mag, "s2": s2, "openalex": openalex, **other_sources}
    readers, credits, synthetic = survey(locations)
    pieces, sizes = cut_into_pieces(readers, sizes)
    sources = tuple(credits)
    ruled = _rulings(rulings, root, sources)
    options = stages.Options(seed, keep_families, label_topics, max_bad_share)
    made = Provenance(
        command="build",
        synthetic=synthetic,
        sources=list(credits.values()),
        options=asdict(options),
    )
    inputs = [
        (p.source, p.chunk.file.path, p.chunk.file.size, p.chunk.file.version) for p in pieces
    ]
    key = [version("igb"), made, asdict(sizes), vars(ruled), inputs]
    running = (
        nullcontext(runner)
        if runner
        else cluster(scheduler, workers=workers, memory=memory, preload=[__name__])
    )
    try:
        with (
            store.create(root, made, overwrite=overwrite, resume_key=key) as draft,
            Checkpoints(draft) as checkpoints,
            running as tasks,
        ):
            job = Job(draft.scratch, sources, sizes)
            stages.run(job, pieces, options, ruled, limit, checkpoints, tasks)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise IGBError(
            f"The disk that holds {root} is full. Free some space and run this again: "
            "it will go on from the last finished stage."
        ) from None
    return store.open(root)


def survey(
    locations: Mapping[str, Location | None],
) -> tuple[list[tuple[str, Reader]], dict[str, Source], bool]:
    """Return the sources' readers, their credits by priority, and whether any is synthetic."""
    known, given = known_sources(), {k: v for k, v in locations.items() if v is not None}
    if not given or not given.keys() <= known.keys():
        unknown = "".join(f"There is no source or option {k!r}. " for k in given if k not in known)
        raise InputError(f"{unknown}Give at least one of: {', '.join(f'--{k}' for k in known)}.")
    readers: list[tuple[str, Reader]] = []
    credits, synthetic = {}, False
    for name, source in known.items():
        if name in given:
            files = list_files(given[name])
            try:
                readers += [(name, reader) for reader in source.readers(files)]
            except InputError as error:
                raise InputError(f"--{name}: {error}") from None
            if any(file.parts[-1] == SYNTHETIC_MARKER for file in files):
                title, synthetic = f"Synthetic data in the format of {source.title}", True
                credits[name] = Source(name=title, licence="none (generated)")
            else:
                credits[name] = Source(name=source.title, licence=source.licence)
    return readers, credits, synthetic


def cut_into_pieces(
    readers: list[tuple[str, Reader]], sizes: Sizes | None
) -> tuple[list[Piece], Sizes]:
    """Return the files' chunks, and the sizes of tasks: by default, those that suit the input."""
    sizes = sizes or Sizes.for_input(sum(reader.file.size for _, reader in readers))
    chunks = ((name, r, chunk) for name, r in readers for chunk in r.file.chunks(sizes.chunk_bytes))
    return [Piece(number, *chunk) for number, chunk in enumerate(chunks)], sizes


def _rulings(path: Location | None, root: Path, sources: tuple[str, ...]) -> user_rulings.Rulings:
    if path is None:
        return user_rulings.Rulings([], [], {source: [] for source in sources})
    file = Path(path).expanduser()
    if file.resolve().is_relative_to((root / TABLES).resolve()):
        raise InputError(f"This build would replace {file}. Move it out of the dataset first.")
    return user_rulings.read(file, sources)
