"""Every way to the GPU must give the CPU's batches."""

import itertools
import sys
from collections.abc import Iterator

import numpy as np
import torch

from igb.errors import IGBError
from igb.loaders.pyg import NeighborLoader

WAYS = {
    "uva": {"placement": "uva", "gpu_memory": "1MiB"},  # Some rows hot, and most not.
    "gpu": {"placement": "gpu"},
    "disk": {"placement": "disk"},
    "memory": {"placement": "memory"},
}


def adapters(dataset) -> dict:
    found = {"PyG": NeighborLoader}
    try:
        from igb.loaders.dgl import DataLoader

        DataLoader(dataset, [1], features=False, placement="mmap", device="cuda").close()
        found["DGL"] = DataLoader
    except (IGBError, ImportError, OSError) as error:
        print(f"DGL is NOT checked: {error}")
    return found


def tensors(batch) -> Iterator[torch.Tensor]:
    if not isinstance(batch, tuple):
        yield from (torch.as_tensor(x) for part in batch.stores for _, x in sorted(part.items()))
        return
    for ids in batch[:2]:
        yield from ids.values() if isinstance(ids, dict) else [ids]
    for block in batch[2]:
        views = [block.edges[kind] for kind in block.canonical_etypes]
        views += [block.srcnodes[kind] for kind in block.srctypes]
        views += [block.dstnodes[kind] for kind in block.dsttypes]
        yield from (view.data[name] for view in views for name in view.data)
        yield from (ends for kind in block.canonical_etypes for ends in block.edges(etype=kind))


def read_late(batch) -> list[torch.Tensor]:
    """Queue copies behind a slow kernel. If the batch's memory is reused too soon, they differ."""
    parts = list(tensors(batch))
    if torch.cuda.is_available():
        torch.cuda._sleep(50_000_000)
    return [part.clone() for part in parts]


def check(graphs: dict, fanouts: list[list[int]], batch_size: int, batches: int) -> list[list]:
    """Return a row for each graph, adapter and fan-out, with "equal" or "DIFFERENT" by way."""
    rows, found = [], adapters(next(iter(graphs.values())))
    for graph, adapter, fanout in itertools.product(graphs, found, fanouts):
        dataset, make = graphs[graph], found[adapter]
        seeds = np.random.default_rng(0).integers(
            dataset.num_nodes["paper"], size=batch_size * batches
        )
        options = {"batch_size": batch_size, "shuffle": True, "self_loops": len(fanout) > 1}
        on_cpu = make(dataset, fanout, seeds, placement="memory", **options)
        expected = [part for batch in on_cpu for part in tensors(batch)]
        rows.append([graph, adapter, str(fanout)])
        for way in WAYS.values():
            with make(dataset, fanout, seeds, device="cuda", **way, **options) as loader:
                parts = [part for batch in loader for part in read_late(batch)]
            equal = len(parts) == len(expected) and all(
                ours.dtype == theirs.dtype and torch.equal(ours.cpu(), theirs)
                for ours, theirs in zip(parts, expected, strict=True)
            )
            rows[-1].append("equal" if equal else "DIFFERENT")
        print(" ", *rows[-1], file=sys.stderr)
    return rows
