"""Write a synthetic dataset that is ready to train on."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import dask.system
import numpy as np

from igb import progress, store
from igb.errors import InputError
from igb.pipelines.fields import COARSE_FIELDS
from igb.pipelines.runner import Runner, ThreadRunner
from igb.pipelines.space import check_space
from igb.pipelines.splits import write_random_split
from igb.pipelines.synth.features import FeatureModel
from igb.pipelines.synth.model import GraphModel, counts_for, even_blocks
from igb.pipelines.synth.population import TOPICS_PER_FIELD
from igb.pipelines.topology import write_relation
from igb.store.array_writer import ArrayWriter
from igb.store.draft import check_target
from igb.store.manifest import PARTIAL, Provenance
from igb.store.schema import RELATIONS, Array
from igb.store.sizes import paper_count

FEATURE_SET = "synthetic"
MAX_WIDTH = 16_384
_BLOCK_NODES = 1 << 17
# Both stored directions, and the sorted runs that they are made from.
_BYTES_PER_EDGE = 50


def synth_graph(
    out: str | os.PathLike[str] | None = None,
    size: str | None = None,
    papers: int | None = None,
    heterogeneous: bool = False,
    seed: int = 0,
    width: int = 1024,
    overwrite: bool = False,
    *,
    runner: Runner | None = None,
) -> store.Dataset:
    """Write a graph of an official `size`, or of that many `papers`, and return it.

    Without `out`, it goes under IGB_HOME, as `synthetic-igb-tiny` or the like.
    """
    counts = counts_for(paper_count(size, papers))
    if not 1 <= width <= MAX_WIDTH:
        raise InputError(f"--width must be from 1 to {MAX_WIDTH:,}, not {width:,}.")
    name = f"synthetic-{'igbh' if heterogeneous else 'igb'}-{size or papers}".lower()
    path = store.home() / name if out is None else Path(out).expanduser().absolute()
    nodes = counts.nodes if heterogeneous else {"paper": counts.nodes["paper"]}
    relations = list(RELATIONS) if heterogeneous else ["cites"]
    check_target(path, overwrite)
    edges = sum(counts.edges[relation] for relation in relations)
    check_space(path / PARTIAL, sum(nodes.values()) * width * 4 + edges * _BYTES_PER_EDGE)

    options = {"papers": nodes["paper"], "heterogeneous": heterogeneous}
    options |= {"seed": seed, "width": width}
    made = Provenance(command="synth graph", synthetic=True, sources=[], options=options)
    model = GraphModel(counts, seed)
    with store.create(path, made, overwrite=overwrite, resume_key=made) as draft:
        draft.set_nodes(nodes)
        # Spare threads keep the cores busy while others wait for the disk.
        _write_features(draft, model, width, runner or ThreadRunner(dask.system.CPU_COUNT + 2))
        for relation in relations:
            source, target = RELATIONS[relation]
            blocks = even_blocks(range(nodes[source]), _BLOCK_NODES)
            parts = [partial(_edges, model, relation, rows) for rows in blocks]
            write_relation(draft, (source, relation, target), parts, runner or ThreadRunner())
        with progress.step("Writing labels, years and splits"):
            _write_tasks(draft, model)
    return store.open(path)


def _edges(model: GraphModel, relation: str, rows: range) -> Iterator[tuple[Array, Array]]:
    yield model.edges(relation, rows)


def _write_features(draft: store.Draft, model: GraphModel, width: int, runner: Runner) -> None:
    features = FeatureModel(width, model.seed)
    writers = {
        kind: draft.feature_array(FEATURE_SET, kind, width) for kind in draft.manifest["nodes"]
    }

    def write(job: tuple[str, int]) -> None:
        kind, shard = job
        rows = writers[kind].layout.rows(shard)
        writers[kind].write_shard(shard, features.rows(kind, model.nodes[kind], rows))

    jobs = [(kind, shard) for kind, writer in writers.items() for shard in writer.missing_shards()]
    runner.map("Writing features", write, jobs)
    draft.set_features(FEATURE_SET, writers, {"seed": model.seed})


def _write_tasks(draft: store.Draft, model: GraphModel) -> None:
    def filled(writer: ArrayWriter, values: Callable[[Array], Array]) -> ArrayWriter:
        blocks = even_blocks(range(model.papers.size), _BLOCK_NODES)
        writer.write(values(np.arange(rows.start, rows.stop)) for rows in blocks)
        return writer

    fields = list(COARSE_FIELDS.values())
    topics = [f"{field}, topic {n}" for field in fields for n in range(TOPICS_PER_FIELD)]
    for task, names, values in (
        ("coarse", fields, lambda ids: model.papers.locate(ids)[0]),
        ("fine", topics, model.papers.topics),
    ):
        labels = filled(draft.label_array(task), values)
        draft.set_labels(task, labels, names)
        write_random_split(draft, task, draft.add(labels).mapped, model.seed)
    draft.set_years(filled(draft.year_array(), model.years))
