"""Add a feature set to a dataset, from its text."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from igb import progress, store
from igb.errors import DatasetBusyError, DatasetExistsError, NotInDatasetError
from igb.pipelines.embeddings import control, names
from igb.pipelines.embeddings.texts import TEXT_COLUMNS, TextJob
from igb.pipelines.official import release
from igb.pipelines.runner import Runner, ThreadRunner
from igb.store.schema import check_name

# Each type is the mean over this relation. Institutes need their authors first.
MEANS = {
    "author": "written_by",
    "institute": "affiliated_to",
    "journal": "published",
    "conference": "venue",
}


@dataclass(frozen=True)
class Embedded:
    """A dataset and one of its feature sets. `is_new` is false if the set was there already."""

    dataset: store.Dataset
    name: str
    is_new: bool

    @property
    def made(self) -> dict[str, Any]:
        """The model and its settings, and how many nodes had each kind of text."""
        return self.dataset.manifest["features"][self.name]["made"]


def build_embeddings(
    dataset: store.Dataset | str | os.PathLike[str] | None = None,
    model: str | os.PathLike[str] = names.DEFAULT,
    name: str | None = None,
    overwrite: bool = False,
    *,
    seed: int = 0,
    runner: Runner | None = None,
) -> Embedded:
    """Give every node of a dataset a row in a new feature set. A stopped job resumes.

    Args:
        model: A short name, a Hugging Face name, a folder, or "random".
        name: The feature set's name; by default, the model's.
        seed: For the "random" model alone.
    """
    ds = store.open(dataset.path if isinstance(dataset, store.Dataset) else dataset)
    source, default_name = names.resolve(os.fspath(model))
    name = check_name("feature set", default_name if name is None else name)
    asked = {"model": source, "seed": seed} if source == names.RANDOM else {"model": source}
    if name in ds.feature_sets and not overwrite:
        made = ds.manifest["features"][name]["made"]
        is_official = made == release.FEATURES_MADE and source == names.SHORT_NAMES["roberta"]
        if not (is_official or asked.items() <= made.items()):
            raise DatasetExistsError(
                f"The dataset already has a feature set {name!r}, made another way. Choose "
                "another --name, or replace it with --overwrite."
            )
        return Embedded(ds, name, is_new=False)
    if source == names.RANDOM:
        _add_random(ds, name, asked, runner or ThreadRunner())
    else:
        _add_embeddings(ds, name, source, runner)
    return Embedded(store.open(ds.path), name, is_new=True)


@contextmanager
def _edit(ds: store.Dataset, name: str, made: dict[str, Any]) -> Iterator[store.Draft]:
    """Saved work counts only for the same model, text and graph."""
    topology = [[a.indptr.record, a.indices.record] for a in ds.adjacencies()]
    key = [made, ds.manifest["tables"], topology]
    with store.edit(ds, f"embed-{name}", resume_key=key) as draft:
        if draft.manifest != ds.manifest:
            raise DatasetBusyError(f"Another job has just changed {ds.path}. Run this again.")
        yield draft


def _add_random(ds: store.Dataset, name: str, made: dict[str, Any], runner: Runner) -> None:
    with _edit(ds, name, made) as draft:
        writers = {kind: draft.feature_array(name, kind, control.WIDTH) for kind in ds.num_nodes}
        for kind, writer in writers.items():
            control.write_random(kind, writer, made["seed"], runner)
        draft.set_features(name, writers, made)


def _add_embeddings(ds: store.Dataset, name: str, source: str, runner: Runner | None) -> None:
    _check_text(ds)
    with progress.step(f"Loading {source}"):
        # Torch and Numba take seconds to import, and a mistake should not wait for that.
        from igb.pipelines.embeddings import means
        from igb.pipelines.embeddings.encoder import Encoder, one_core_each

        encoder = Encoder(source)
    made, counts, writers = encoder.describe(), {}, {}
    with _edit(ds, name, made) as draft:
        for kind in (kind for kind in TEXT_COLUMNS if kind in ds.num_nodes):
            writers[kind] = draft.feature_array(name, kind, encoder.width)
            job = TextJob(kind, ds.stored_table(kind), writers[kind], draft.scratch / kind)
            with one_core_each():
                threads = None if encoder.on_cpu else 1
                counts[kind] = job.run(encoder, runner or ThreadRunner(threads))
        for kind in (kind for kind in MEANS if kind in ds.num_nodes):
            adjacency = ds.adjacency(MEANS[kind])
            shard_bytes = means.shard_bytes(adjacency, encoder.width)
            writers[kind] = draft.feature_array(name, kind, encoder.width, shard_bytes)
            sources = draft.add(writers[adjacency.edge_type[0]])
            means.write_means(adjacency, sources, writers[kind], runner or ThreadRunner())
        draft.set_features(name, writers, made | {"texts": counts})


def _check_text(ds: store.Dataset) -> None:
    manifest = ds.manifest
    for kind in ds.num_nodes:
        columns = manifest["tables"][kind]["columns"] if kind in manifest["tables"] else []
        has_text = set(TEXT_COLUMNS.get(kind, ())) & set(columns)
        if not has_text and MEANS.get(kind) not in manifest["relations"]:
            sources = "--mag, --s2 or --openalex" if kind == "paper" else "--mag or --openalex"
            lacking = "" if "mag_id" in columns else " That needs MAG ids, and these have none."
            raise NotInDatasetError(
                f"{ds.path} has no text for its {kind} nodes, so there is nothing to embed. The "
                "official release ships none. Join a source's records to the nodes first: run "
                f"`igb attach {ds.path}` with {sources} and that source's folder.{lacking} "
                "Datasets from `igb build` have text; `--model random` needs none."
            )
