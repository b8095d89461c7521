import argparse
import itertools
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks import contenders, harness
from benchmarks.contenders import plain
from benchmarks.loaders import lifetime
from igb.pipelines.synth.graph import synth_graph

GRAPHS = {"igb-small": ("small", False), "igbh-tiny": ("tiny", True)}
SHAPES = {
    "1024x2": (1024, [10, 15]),
    "1024x3": (1024, [5, 10, 15]),
    "10240x2": (10240, [10, 15]),
    "10240x3": (10240, [5, 10, 15]),
}
# The batches in a timed epoch, for each shape. Epochs repeat until 0.4 s have passed.
STAGES = {"sample": (50, 16, 4, 4), "features": (10, 4, 3, 2), "train": (8, 3, 2, 1)}
OURS = {"igb PyG": "igb_pyg", "igb DGL": "igb_dgl"}
PEERS = {"PyG": "pyg", "DGL": "dgl", "GraphBolt": "graphbolt"}
TUNED = {f"{title} tuned": name for title, name in PEERS.items()}
SAME_RULE = {"igb PyG": ["PyG"], "igb DGL": ["DGL", "GraphBolt"]}


def case(title: str, stage: str, shape: str, seed: int) -> dict[str, object]:
    batch_size, fanout = SHAPES[shape]
    return {
        "stage": "tuned" if title in TUNED else stage,
        "batch_size": batch_size,
        "fanout": fanout,
        "batches": STAGES[stage][list(SHAPES).index(shape)],
        # Whoever reuses memory has it only after a few batches. The others only load their code.
        "warm_up": int(batch_size == 1024) if title in PEERS else 2 if stage == "train" else 4,
        "least_seconds": 0.4,
        "seed": seed,
    }


def is_outrun(key: tuple[str, str, str], results: dict) -> bool:
    """Whether a peer trained so much slower than another that its repeats would decide nothing."""
    title, stage, shape = key
    if title not in PEERS or stage != "train" or key not in results:
        return False
    first = {peer: results[peer, stage, shape][0]["ms"] for peer in PEERS}
    return first[title] > 1.3 * min(first.values())


def measure(folder: Path, stages: list[str], shapes: list[str], repeats: int) -> dict:
    """Return the median milliseconds and rows of each (contender, stage, shape)."""
    results = defaultdict(list)
    for repeat, (title, name) in itertools.product(range(repeats), (OURS | PEERS).items()):
        keys = list(itertools.product([title], stages, shapes))
        if title in PEERS and "features" in stages:  # Last, since tuning cannot be undone.
            keys += itertools.product([f"{title} tuned"], ["features"], shapes)
        keys = [key for key in keys if not is_outrun(key, results)]
        if not keys:
            continue
        cases = [case(*key, repeat) for key in keys]
        found = contenders.run(name, {"folder": str(folder), "features": "memory", "cases": cases})
        print(f"  {title}:", *(f"{result['ms']:.4g}" for result in found), file=sys.stderr)
        for key, result in zip(keys, found, strict=True):
            results[key].append(result)
    return {
        key: {unit: statistics.median(run[unit] for run in runs) for unit in ("ms", "rows")}
        for key, runs in results.items()
    }


def report(graph: str, stage: str, shapes: list[str], results: dict) -> None:
    titles = [title for title in OURS | PEERS | TUNED if (title, stage, shapes[0]) in results]
    rivals = {"Gain": SAME_RULE if stage == "sample" else dict.fromkeys(OURS, PEERS)}
    if stage == "features":
        rivals["Gain on tuned"] = dict.fromkeys(OURS, TUNED)
    rows = []
    for shape in shapes:
        ms = {title: results[title, stage, shape]["ms"] for title in titles}
        gains = [
            " / ".join(f"{min(ms[peer] for peer in peers[ours]) / ms[ours]:.1f}x" for ours in OURS)
            for peers in rivals.values()
        ]
        sizes = [
            " / ".join(f"{results[title, stage, shape]['rows'] / 1000:.0f}k" for title in group)
            for group in (OURS, PEERS)
        ]
        rows.append([shape, *ms.values(), *gains, *sizes])
    header = ["Seeds x hops", *titles, *rivals, "Our rows", "Peers' rows"]
    harness.print_table(f"{graph}, {stage}: milliseconds per batch", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench loaders")
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(harness.machine())
    for graph in options.graphs:
        with harness.scratch() as folder:
            size, heterogeneous = GRAPHS[graph]
            plain.export(synth_graph(folder / "ds", size, heterogeneous=heterogeneous), folder)
            results = measure(folder, options.stages, options.shapes, options.repeats)
            for stage in options.stages:
                report(graph, stage, options.shapes, results)
            lifetime.report(graph, folder / "ds", options.repeats)


main()
