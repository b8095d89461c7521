"""A dataset's figures, as in the IGB paper's Tables 3 and 4. Memory stays bounded at any size."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from igb import progress, store
from igb.errors import IGBError
from igb.store import Dataset
from igb.store.adjacency import Adjacency
from igb.store.home import is_dataset, is_unfinished
from igb.store.schema import PARTS, UNLABELLED, Array

_BLOCK = 1 << 22


def overview(dataset: Dataset) -> dict[str, Any]:
    """Return what the manifest alone tells."""
    return {
        "name": dataset.name,
        "path": str(dataset.path),
        "synthetic": dataset.synthetic,
        "num_nodes": dataset.num_nodes,
        "num_edges": dataset.num_edges,
        "feature_sets": dataset.feature_sets,
        "bytes": _sizes(dataset),
    }


def inventory() -> dict[str, Any]:
    """Return an overview of each dataset under IGB_HOME, and why any other cannot be opened."""
    datasets, problems = [], []
    for path in sorted(store.home().glob("*")):
        if is_dataset(path) or is_unfinished(path):
            try:
                datasets.append(overview(store.open(path)) | {"name": path.name})
            except (IGBError, OSError) as error:
                problems.append(str(error))
    return {"home": str(store.home()), "datasets": datasets, "problems": problems}


def summarise(dataset: Dataset) -> dict[str, Any]:
    """Return the overview with degrees, labels and homophily, which take a pass over the graph."""
    manifest = dataset.manifest
    tasks = {task: _task(dataset, task) for task in manifest["labels"]}
    features = {
        name: {
            "width": record["width"],
            "encoding": record["encoding"],
            "default": name == manifest["default_features"],
            "bytes": _bytes(dataset, record["arrays"].values()),
            "made": record["made"],
        }
        for name, record in manifest["features"].items()
    }
    return overview(dataset) | {
        "degrees": {csc.edge_type[1]: _degrees(csc) for csc in dataset.adjacencies()},
        "homophily": tasks.get("coarse", {}).get("homophily"),
        "tasks": tasks,
        "features": features,
        "format_version": manifest["format_version"],
        "provenance": manifest["provenance"],
    }


def homophily(dataset: Dataset, task: str | int = "coarse") -> float | None:
    """Return the share of citations between labelled papers that join two of one class."""
    if "cites" not in dataset.num_edges:
        return None
    labels, cites = dataset.stored_labels(task).mapped, dataset.adjacency("cites")
    alike = labelled = 0
    with progress.step(f"Measuring {task} homophily", cites.num_edges) as advance:
        for block in cites.blocks():
            citing, cited = (labels.take(ids) for ids in cites.pairs(block))
            known = (citing != UNLABELLED) & (cited != UNLABELLED)
            labelled += int(np.count_nonzero(known))
            alike += int(np.count_nonzero(known & (citing == cited)))
            advance(len(block))
    return alike / labelled if labelled else None


def _task(dataset: Dataset, task: str) -> dict[str, Any]:
    labels = dataset.stored_labels(task).mapped
    labelled = sum(int(np.count_nonzero(block != UNLABELLED)) for block in _blocks(labels))
    splits = {
        scheme: {part: dataset.array(record["tasks"][task][part]).shape[0] for part in PARTS}
        for scheme, record in dataset.manifest["splits"].items()
        if task in record["tasks"]
    }
    return {
        "classes": len(dataset.class_names(task)),
        "labelled": labelled,
        "share_labelled": labelled / max(len(labels), 1),
        "homophily": homophily(dataset, task),
        "splits": splits,
    }


def _degrees(adjacency: Adjacency) -> dict[str, Any]:
    """Return how many neighbours a loader can draw for a node through this relation."""
    indptr = adjacency.indptr.mapped
    degrees = map(np.subtract, _blocks(indptr[1:]), _blocks(indptr[:-1]))
    blocks = [(int(d.min()), int(d.max()), int(np.count_nonzero(d == 0))) for d in degrees]
    least, most, isolated = zip(*blocks or [(0, 0, 0)], strict=True)
    return {
        "node_type": adjacency.edge_type[2],
        "edges": adjacency.num_edges,
        "min": min(least),
        "mean": adjacency.num_edges / max(len(indptr) - 1, 1),
        "max": max(most),
        "isolated": sum(isolated),
    }


def _blocks(values: Array) -> Iterator[Array]:
    return (values[start : start + _BLOCK] for start in range(0, len(values), _BLOCK))


def _bytes(dataset: Dataset, paths: Iterable[str]) -> int:
    return sum(dataset.array(path).nbytes for path in paths)


def _sizes(dataset: Dataset) -> dict[str, int]:
    manifest = dataset.manifest
    features = sum(_bytes(dataset, r["arrays"].values()) for r in manifest["features"].values())
    sizes = {
        "graph": _bytes(dataset, manifest["arrays"]) - features,
        "features": features,
        "tables": sum(table["bytes"] for table in manifest["tables"].values()),
    }
    return sizes | {"total": sum(sizes.values())}
