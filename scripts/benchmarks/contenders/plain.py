"""A dataset as the plain .npy files that peers read: the same graph, features and seeds."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

HIDDEN, DROPOUT, CLASSES = 128, 0.2, 19


def export(dataset: Any, folder: Path) -> None:
    """Write the files beside the dataset, which must lie at `folder / "ds"`."""
    for adjacency in dataset.adjacencies():
        for part in ("indptr", "indices"):
            np.save(folder / f"{adjacency.edge_type[1]}-{part}", getattr(adjacency, part).mapped)
    for kind in dataset.num_nodes:
        np.save(folder / f"{kind}-features", dataset.features(kind).stored.map())
    np.save(folder / "labels", dataset.labels())
    np.save(folder / "train", dataset.split("train"))
    schema = {"nodes": dataset.num_nodes, "edge_types": dataset.edge_types}
    (folder / "schema.json").write_text(json.dumps(schema))


class PlainGraph:
    """Those files as tensors."""

    def __init__(self, folder: Path, features: str) -> None:
        import torch

        schema = json.loads((folder / "schema.json").read_text())
        self.nodes = schema["nodes"]
        self.heterogeneous = len(self.nodes) > 1
        self.csc = {
            tuple(edge_type): tuple(
                torch.from_numpy(np.load(folder / f"{edge_type[1]}-{part}.npy")).long()
                for part in ("indptr", "indices")
            )
            for edge_type in schema["edge_types"]
        }
        self.labels = torch.from_numpy(np.load(folder / "labels.npy"))
        self.features, self.maps = {}, []
        for kind in self.nodes:
            mode = None if features == "memory" else "r"
            rows = np.load(folder / f"{kind}-features.npy", mmap_mode=mode)
            self.maps += [rows.base] if mode else []
            self.features[kind] = torch.from_numpy(rows)
        self.width = self.features["paper"].shape[1]

    def layer_widths(self, layers: int) -> list[tuple[int, int]]:
        """Return each layer's input and output. Heterogeneous models end in a linear layer."""
        last = HIDDEN if self.heterogeneous else CLASSES
        return list(pairwise([self.width, *[HIDDEN] * (layers - 1), last]))


def training_step(model: Any, forward: Any) -> Any:
    """Return a function that trains `model` on a batch, given its scores and labels."""
    import torch

    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)

    def step(batch: Any) -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(*forward(batch)).backward()
        optimizer.step()

    return step
