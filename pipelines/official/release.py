"""What the official release holds, and under which names."""

from collections.abc import Collection
from dataclasses import dataclass

from igb.errors import InputError
from igb.store.manifest import Source
from igb.store.schema import NODE_TYPES, RELATIONS
from igb.store.sizes import SIZES

SOURCE = Source(name="Illinois Graph Benchmark", licence="ODC-By-1.0")
FEATURE_SET = "roberta"
FEATURES_MADE = {"source": SOURCE["name"]}
WIDTH = 1024
CLASSES = {"coarse": 19, "fine": 2983}
TYPES = ("homogeneous", "heterogeneous")

# Paths under <size>/processed.
FEATURES = {kind: f"{kind}/node_feat.npy" for kind in NODE_TYPES}
ID_MAPS = {kind: f"{kind}/{kind}_id_index_mapping.npy" for kind in NODE_TYPES}
LABELS = {"coarse": "paper/node_label_19.npy", "fine": "paper/node_label_2K.npy"}
EDGES = {name: f"{a}__{name}__{b}/edge_index.npy" for name, (a, b) in RELATIONS.items()}
TAIL = "paper/node_feat_5M_tail.npy"
EXPORT_RECORD = "export.json"  # Ours: only `igb export` writes it.
PAPER_FILES = (FEATURES["paper"], *LABELS.values(), ID_MAPS["paper"], EDGES["cites"])
FILES = (*FEATURES.values(), *LABELS.values(), *ID_MAPS.values(), *EDGES.values())


@dataclass(frozen=True)
class Full:
    """What sets the full size apart. It is known by its number of papers, not by a name."""

    papers: int
    # The labelled papers come first, and zeros fill the rest of each label file.
    labelled: dict[str, int]
    # The papers that MLPerf takes as labelled. For `fine`, this runs into the zeros.
    mlperf_pool: dict[str, int]
    # Copies from before 7 November 2023 lack the features of this many last papers.
    tail_rows: int


FULL = Full(
    papers=SIZES["full"].nodes["paper"],
    labelled={"coarse": 227_130_858, "fine": 153_383_374},
    mlperf_pool={"coarse": 227_130_858, "fine": 157_675_969},
    tail_rows=4_957_567,
)


def choice(option: str, value: str, choices: Collection[str]) -> str:
    """Return an option's value in lower case, if it is one of `choices`."""
    if str(value).lower() not in choices:
        raise InputError(f"There is no {option} {value!r}. Choose from: {', '.join(choices)}.")
    return value.lower()


def size_of(papers: int) -> str | None:
    """Return the official size that has exactly this many papers."""
    return next((name for name, size in SIZES.items() if size.nodes["paper"] == papers), None)


def dataset_name(size: str, heterogeneous: bool) -> str:
    """Return a dataset's default name under IGB_HOME."""
    return f"{'igbh' if heterogeneous else 'igb'}-{size}"
