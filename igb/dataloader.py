"""The official dataset classes, on an official folder or a dataset (docs/migrating.md)."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from igb import store
from igb.errors import DatasetNotFoundError, InputError, NotInDatasetError
from igb.loaders import whole
from igb.loaders.dgl_backend import needs_dgl
from igb.loaders.whole_dgl import dgl_graph
from igb.pipelines.official import assemble, release
from igb.pipelines.official import features as official_features
from igb.pipelines.official.folder import Contents, OfficialFolder
from igb.pipelines.splits import part_sizes, shuffle_keys
from igb.store.array import Extent
from igb.store.home import is_dataset, is_unfinished
from igb.store.schema import NODE_TYPES, PARTS, RELATIONS, TASK_ALIASES, Array, EdgeType, node_ids
from igb.store.sizes import SIZES

with needs_dgl():
    from dgl.data import DGLDataset

__all__ = ["IGB260M", "IGB260MDGLDataset", "IGBHeteroDGLDataset", "IGBHeteroDGLDatasetMassive"]

_BLOCK = 1 << 22


class _Stored:
    """One of our datasets, as the classes below read it."""

    def __init__(self, ds: store.Dataset) -> None:
        self.ds, self.path, self.counts, self.num_edges = ds, ds.path, ds.num_nodes, ds.num_edges
        self.width = ds.features().shape[1] if ds.feature_sets else release.WIDTH
        self.labels = ds.labels

    def features(self, kind: str, in_memory: bool) -> Array:
        return whole.feature_rows(self.ds, kind, None, in_memory)

    def edges(self, relation: str) -> Array:
        return self.ds.edges(relation).T

    def split(self, task: str, scheme: str | None) -> dict[str, Array]:
        return {part: self.ds.split(part, task, scheme) for part in PARTS}


class _Official:
    """An official folder, read in place."""

    def __init__(self, folder: OfficialFolder, heterogeneous: bool, synthetic: bool) -> None:
        self.folder, self.path = folder, folder.path
        self.labels, self.edges = folder.labels, folder.edges
        present = folder.present()
        # Random features spare the user the largest file.
        is_bare = synthetic and release.FEATURES["paper"] not in present
        contents = Contents.of(
            present + [release.FEATURES["paper"]] * is_bare, folder.path, heterogeneous
        )
        kinds = contents.node_types[is_bare:]
        assemble.check_files(folder, Contents(kinds, contents.relations, contents.tasks), {})
        self.counts = {"paper": len(folder.label_file(contents.tasks[0]))}
        self.counts |= {kind: len(folder.features(kind)) for kind in kinds}
        self.num_edges = {name: len(folder.edges(name)) for name in contents.relations}
        self.width = release.WIDTH if is_bare else folder.features().form.shape[1]

    def features(self, kind: str, in_memory: bool) -> Array:
        file = self.folder.features(kind)
        if kind == "paper" and official_features.has_stale_tail(file.map()):
            raise official_features.stale_tail(file.form.name)
        if in_memory or file.form.dtype != "<f4":
            return np.array(file.map(), np.float32)
        extent = Extent(file.path, file.form.offset, range(len(file)))
        return whole.private_map([extent], self.width)

    def split(self, task: str, scheme: str | None) -> dict[str, Array]:
        """Return the parts that `igb import` would store."""
        ids = np.flatnonzero(self.labels(task) >= 0)
        if (
            release.choice("split of a folder", scheme or "random", ("random", "contiguous"))
            == "random"
        ):
            ids = ids[np.argsort(shuffle_keys(ids, 0))]
        return dict(zip(PARTS, np.split(ids, np.cumsum(part_sizes(len(ids))[:2])), strict=True))


def _find(
    path: Any, asked: str | None, heterogeneous: bool, synthetic: bool
) -> _Stored | _Official:
    root = Path(path).expanduser()
    if is_dataset(root) or (not root.exists() and is_dataset(store.home() / root)):
        made = (ds := store.open(root)).manifest["provenance"]
        if made["command"] in ("download", "import"):
            _check_size(ds.path, made["options"]["size"], asked)
        return _Stored(ds)
    size = release.choice("size", asked or "tiny", SIZES)
    # A heterogeneous download holds the papers too.
    downloads = [root / release.dataset_name(size, kind) for kind in (heterogeneous, True)]
    if found := next(filter(is_dataset, downloads), None):
        return _Stored(store.open(found))
    try:
        folder = OfficialFolder.find(root, size)
    except InputError as error:
        stopped = " A download there was stopped." * any(map(is_unfinished, downloads))
        raise DatasetNotFoundError(
            f"{error}{stopped} To get the data, call igb.download.download_dataset({str(path)!r}, "
            f"{release.TYPES[heterogeneous]!r}, {size!r})."
        ) from None
    source, named = _Official(folder, heterogeneous, synthetic), folder.path.parent.name
    held = named if named in SIZES else release.size_of(source.counts["paper"])
    _check_size(folder.path, held, asked)
    return source


def _check_size(path: Path, held: str | None, asked: str | None) -> None:
    if held and asked and held != str(asked).lower():
        raise InputError(
            f"{path} holds the size {held}, not {asked}. Change the path, or dataset_size."
        )


def _task(classes: object) -> str:
    return TASK_ALIASES[release.choice("number of classes", str(classes), TASK_ALIASES)]


def _is_on(flag: object) -> bool:
    return str(flag).lower() not in ("0", "false", "no", "none", "")


def _features(source: _Stored | _Official, kind: str, in_memory: bool, synthetic: bool) -> Array:
    if not synthetic:
        return source.features(kind, in_memory)
    generator = np.random.default_rng(NODE_TYPES.index(kind))
    return generator.random((source.counts[kind], source.width), np.float32)


class IGB260M:
    """The papers' features, labels and (E, 2) citations as NumPy arrays."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        size: str,
        in_memory: int = 0,
        classes: int = 19,
        synthetic: int = 0,
    ) -> None:
        self.dir, self.size, self.num_classes = root, size, classes
        self.in_memory, self.synthetic = _is_on(in_memory), _is_on(synthetic)
        self._source = _find(root, size, False, self.synthetic)

    def num_nodes(self) -> int:
        return self._source.counts["paper"]

    @property
    def paper_feat(self) -> Array:
        if self.in_memory or self.synthetic:
            whole.check_memory(0, self.num_nodes() * self._source.width * 4)
        return _features(self._source, "paper", self.in_memory, self.synthetic)

    @property
    def paper_label(self) -> Array:
        return self._source.labels(_task(self.num_classes))

    @property
    def paper_edge(self) -> Array:
        if self.in_memory or isinstance(self._source, _Stored):
            whole.check_memory(self._source.num_edges["cites"], 0)
        edges = self._source.edges("cites")
        return np.array(edges) if self.in_memory and not edges.flags.writeable else edges


class _GraphDataset(DGLDataset):  # type: ignore[misc]
    """One graph, as `ds[0]` and `ds.graph`. `split` names a scheme other than the default."""

    _needed: tuple[str, ...] = ("cites",)
    _optional: tuple[str, ...] = ()
    _directions = 1

    def __init__(self, args: Any, *, split: str | None = None) -> None:
        self.args, self.dir, self._scheme = args, args.path, split
        size, synthetic = getattr(args, "dataset_size", None), self._flag("synthetic")
        self._source = _find(args.path, size, len(self._needed) > 1, synthetic)
        super().__init__(type(self).__name__, raw_dir=str(self._source.path))

    def process(self) -> None:
        source, task = self._source, _task(getattr(self.args, "num_classes", 19))
        in_memory, synthetic = self._flag("in_memory"), self._flag("synthetic")
        if missing := [name for name in self._needed if name not in source.num_edges]:
            raise NotInDatasetError.among("relation", missing[0], source.num_edges)
        names = [name for name in (*self._needed, *self._optional) if name in source.num_edges]
        counts = {kind: source.counts[kind] for name in names for kind in RELATIONS[name]}
        whole.check_memory(
            sum(source.num_edges[name] for name in names) * self._directions + counts["paper"],
            sum(counts.values()) * source.width * 4 * (in_memory or synthetic),
        )
        masks = whole.split_masks(source.split(task, self._scheme), counts["paper"])
        edges = self._arrange({name: self._pairs(name) for name in names})
        rows = {kind: _features(source, kind, in_memory, synthetic) for kind in counts}
        self.graph = dgl_graph(whole.Whole(counts, edges, rows, source.labels(task), masks))
        if len(counts) > 1:
            self.graph.predict = "paper"
            for kind, count in counts.items():
                setattr(self.graph, f"num_{kind}_nodes", count)

    def __getitem__(self, index: int) -> Any:
        return [self.graph][index]

    def __len__(self) -> int:
        return 1

    def _flag(self, name: str) -> bool:
        return _is_on(getattr(self.args, name, False))

    def _pairs(self, name: str) -> Array:
        pairs, counts = self._source.edges(name).T, self._source.counts
        for ends, kind in zip(pairs, RELATIONS[name], strict=True):
            node_ids(ends, counts[kind], f"The {name} edges in {self._source.path}")
        if name == "cites":
            pairs = whole.with_loops(pairs, counts["paper"])
        return np.require(pairs, np.int64, ["C", "W", "E"])

    def _arrange(self, stored: Mapping[str, Array]) -> dict[EdgeType, Array]:
        return {(RELATIONS[n][0], n, RELATIONS[n][1]): pairs for n, pairs in stored.items()}


class IGB260MDGLDataset(_GraphDataset):
    """Papers and citations, with a self loop on each paper."""


class IGBHeteroDGLDataset(_GraphDataset):
    """Papers, authors, institutes and fields. `args.all_in_edges` turns edges towards papers."""

    _needed = tuple(RELATIONS)[:4]

    def _arrange(self, stored: Mapping[str, Array]) -> dict[EdgeType, Array]:
        edges = super()._arrange(stored)
        if self._flag("all_in_edges"):
            return {key[::-1]: e if key[1] == "cites" else e[::-1] for key, e in edges.items()}
        return edges


class IGBHeteroDGLDatasetMassive(_GraphDataset):
    """Every node type, and a `rev_` relation for each stored one."""

    _needed, _optional, _directions = tuple(RELATIONS)[:4], tuple(RELATIONS)[4:], 2

    def _arrange(self, stored: Mapping[str, Array]) -> dict[EdgeType, Array]:
        edges = super()._arrange(stored)
        return edges | {
            (target, f"rev_{name}", source): (_one_way(pairs) if source == target else pairs)[::-1]
            for (source, name, target), pairs in edges.items()
        }


def _one_way(pairs: Array) -> Array:
    """Return the edges whose reverse is not there too, so that no citation is doubled."""
    keys, found = pairs[0] << 32, [pairs[:, :0]]
    keys |= pairs[1]
    keys.sort()
    for start in range(0, len(keys), _BLOCK):
        block = pairs[:, start : start + _BLOCK]
        turned = block[1] << 32 | block[0]
        found.append(block[:, keys.take(keys.searchsorted(turned), mode="clip") != turned])
    return np.hstack(found)
