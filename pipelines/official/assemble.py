"""Make a dataset of official files, however they came: the steps that import and download share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import dask.system

from igb import progress
from igb.errors import InputError, NodeIdError
from igb.pipelines.official import features, release
from igb.pipelines.official.folder import Contents, OfficialFolder
from igb.pipelines.official.id_tables import write_id_table
from igb.pipelines.official.mlperf import write_mlperf_splits
from igb.pipelines.official.npy import Form, bad_file
from igb.pipelines.runner import ThreadRunner
from igb.pipelines.splits import write_splits
from igb.pipelines.topology import write_relation
from igb.store import Draft
from igb.store.array_writer import ArrayWriter
from igb.store.schema import RELATIONS, Array
from igb.store.sizes import SIZES
from igb.store.table import TableWriter

_BLOCK = 1 << 22
# A thread that sorts edges takes about 300 MB.
_MAX_THREADS = 4
# For each row of an edge file: both stored directions, and the sorted runs they are made from.
_STORED_BYTES, _SORTING_BYTES = 10, 40


def graph_bytes(edge_rows: Iterable[int]) -> int:
    """Return about how much disk relations of these sizes take while they are made."""
    rows = list(edge_rows)
    return sum(rows) * _STORED_BYTES + max(rows, default=0) * _SORTING_BYTES


def check_files(folder: OfficialFolder, contents: Contents, forms: Mapping[str, Form]) -> None:
    """Raise one error that names every file whose header or size is wrong.

    `forms` holds the feature files that are not in the folder, because they were streamed.
    """
    problems, forms = [], dict(forms)

    def attempt(check: Callable[[str], object], names: Iterable[str]) -> None:
        for name in names:
            try:
                check(name)
            except InputError as error:
                problems.append(str(error))

    def check_nodes(kind: str) -> None:
        form = forms[kind] = forms.get(kind) or folder.features(kind).form
        papers = forms.get("paper", form)
        if kind == "paper" and not form.shape[0]:
            raise bad_file(form.name, "holds no papers")
        if form.shape[1] != papers.shape[1]:
            raise bad_file(form.name, f"has rows of {form.shape[1]}, not {papers.shape[1]}")
        # No header says how long a raw file should be.
        size = release.size_of(papers.shape[0])
        if form.is_raw and size and form.shape[0] < (rows := SIZES[size].nodes[kind]):
            raise bad_file(form.name, f"is cut short: it has {form.shape[0]:,} of {rows:,} rows")

    def check_task(task: str) -> None:
        labels, papers = folder.label_file(task), forms.get("paper")
        if papers and len(labels) != papers.shape[0]:
            raise InputError(
                f"{labels.form.name} has {len(labels):,} labels, but {papers.name} has "
                f"{papers.shape[0]:,} rows. Get the shorter file again."
            )

    attempt(check_nodes, contents.node_types)
    attempt(check_task, contents.tasks)
    attempt(folder.edges, contents.relations)
    if problems:
        raise InputError("\n".join(problems))


def write_graph(draft: Draft, folder: OfficialFolder, contents: Contents, seed: int) -> None:
    """Store the labels, edges and ids of `contents`, and the splits."""
    for task in contents.tasks:
        _write_labels(draft, folder, task)
    runner = ThreadRunner(min(dask.system.CPU_COUNT, _MAX_THREADS))
    for name in contents.relations:
        _write_edges(draft, folder, name, runner)
    tables = runner.map("Reading id maps", partial(_ids, draft, folder), contents.node_types)
    for kind, table in zip(contents.node_types, tables, strict=True):
        if isinstance(table, str):
            # Training needs no ids, so this must not cost the user the whole dataset.
            progress.say(f"{table}, so the dataset has no MAG ids for {kind} nodes.")
            report(draft).setdefault("without_ids", {})[kind] = table
        else:
            draft.set_table(kind, table)
    with progress.step("Writing splits"):
        write_splits(draft, seed)
        write_mlperf_splits(draft)


def set_features(draft: Draft, writers: Mapping[str, ArrayWriter], papers_name: str) -> None:
    """List the filled feature arrays as the dataset's default set."""
    draft.set_features(release.FEATURE_SET, writers, release.FEATURES_MADE)
    is_full = "paper" in writers and draft.manifest["nodes"]["paper"] == release.FULL.papers
    if is_full and features.has_stale_tail(draft.stored(writers["paper"].path).mapped):
        raise features.stale_tail(papers_name)


def report(draft: Draft) -> dict[str, Any]:
    """Return the part of the provenance that tells what the files turned out to hold."""
    return draft.manifest["provenance"].setdefault("report", {})


def _write_labels(draft: Draft, folder: OfficialFolder, task: str) -> None:
    papers, labelled = draft.manifest["nodes"]["paper"], folder.num_labelled(task)
    writer = draft.label_array(task)
    blocks = (slice(start, start + _BLOCK) for start in range(0, papers, _BLOCK))
    writer.write(folder.label_rows(task, rows, labelled) for rows in blocks)
    # The release does not say what its classes are.
    draft.set_labels(task, writer, [str(number) for number in range(release.CLASSES[task])])
    report(draft).setdefault("padding", {})[task] = papers - labelled


def _write_edges(draft: Draft, folder: OfficialFolder, name: str, runner: ThreadRunner) -> None:
    source, target = RELATIONS[name]
    starts = range(0, len(folder.edges(name)), _BLOCK)
    for view in (name, f"{name}.both", f"rev_{name}"):  # A stopped job may have had another file.
        draft.discard(f"edges/{view}")
    try:
        parts = [partial(_pairs, folder, name, start) for start in starts]
        counts = write_relation(draft, (source, name, target), parts, runner)
    except NodeIdError as error:
        raise InputError(
            f"{folder.describe(release.EDGES[name])} does not fit the feature files. {error} "
            "Check that all files are whole and of one size."
        ) from None
    report(draft).setdefault("edges", {})[name] = asdict(counts)
    if source == target:
        stored = "both directions already" if counts.symmetric else "one direction, or some in both"
        progress.say(f"Citations are stored in {stored}. Loaders see each once in each direction.")


def _pairs(folder: OfficialFolder, name: str, start: int) -> Iterator[tuple[Array, Array]]:
    sources, targets = folder.edges(name)[start : start + _BLOCK].T
    yield sources, targets


def _ids(draft: Draft, folder: OfficialFolder, kind: str) -> TableWriter | str:
    try:
        return write_id_table(draft, folder, kind)
    except InputError as error:
        return str(error)
