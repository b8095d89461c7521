"""The five sizes of the official release, and what each holds."""

from dataclasses import dataclass

from igb.errors import InputError
from igb.store.schema import NODE_TYPES, RELATIONS


@dataclass(frozen=True)
class Size:
    """Node counts, and the rows in each relation's edge file.

    The rows of `cites` have no self loops, and probably list each citation in both directions.
    Counts for `published` and `venue` are known for tiny alone.
    """

    nodes: dict[str, int]
    edges: dict[str, int]


_NODES = {
    "tiny": (100_000, 357_041, 8_738, 84_220, 8_101, 398),
    "small": (1_000_000, 1_926_066, 14_751, 190_449, 15_277, 1_215),
    "medium": (10_000_000, 15_544_654, 23_256, 415_054, 37_565, 4_189),
    "large": (100_000_000, 116_959_896, 26_524, 649_707, 48_820, 4_490),
    "full": (269_346_174, 277_220_883, 26_918, 712_960, 49_052, 4_547),
}
_EDGES = {
    "tiny": (447_416, 471_443, 325_410, 718_445, 85_765, 1_512),
    "small": (12_070_502, 4_553_516, 1_630_476, 7_234_122),
    "medium": (120_077_694, 39_854_592, 11_049_412, 68_510_495),
    "large": (1_223_571_364, 289_502_107, 34_099_660, 457_577_294),
    "full": (3_727_095_830, 716_761_549, 48_521_486, 1_050_280_600),
}
SIZES = {
    name: Size(
        dict(zip(NODE_TYPES, _NODES[name], strict=True)),
        dict(zip(RELATIONS, _EDGES[name], strict=False)),
    )
    for name in _NODES
}


def paper_count(size: str | None, papers: int | None) -> int:
    """Return the number of papers asked for, by the name of a size or outright."""
    if size is None and papers is not None:
        return papers
    if size is None or papers is not None:
        raise InputError(f"Give either --size ({', '.join(SIZES)}) or --papers N.")
    if size.lower() not in SIZES:
        raise InputError(f"There is no size {size!r}. Choose from: {', '.join(SIZES)}.")
    return SIZES[size.lower()].nodes["paper"]
