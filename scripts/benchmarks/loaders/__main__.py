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
# Batches in a timed epoch, at 1,024 and at 10,240 seeds, and batches run before the clock starts.
STAGES = {"sample": (50, 5, 3), "features": (20, 4, 4), "train": (10, 2, 2)}
OURS = {"igb PyG": "igb_pyg", "igb DGL": "igb_dgl"}
PEERS = {"PyG": "pyg", "DGL": "dgl", "GraphBolt": "graphbolt"}
TUNED = {f"{title} tuned": name for title, name in PEERS.items()}
SAME_RULE = {"igb PyG": ["PyG"], "igb DGL": ["DGL", "GraphBolt"]}


def case(stage: str, shape: str, seed: int) -> dict[str, object]:
    (batch_size, fanout), (many, few, warm_up) = SHAPES[shape], STAGES[stage]
    return {
        "stage": stage,
        "batch_size": batch_size,
        "fanout": fanout,
        "batches": many if batch_size == 1024 else few,
        "warm_up": warm_up,
        "least_seconds": 0.4,
        "seed": seed,
    }


def measure(folder: Path, stages: list[str], shapes: list[str], repeats: int) -> dict:
    """Return the median milliseconds and rows of each (stage, shape, contender)."""
    results = defaultdict(list)
    for repeat, (title, name) in itertools.product(range(repeats), (OURS | PEERS | TUNED).items()):
        keys = [
            (stage, shape)
            for stage, shape in itertools.product(stages, shapes)
            if title not in TUNED or stage == "features"
        ]
        if keys:
            cases = [case(*key, repeat) for key in keys]
            job = {"folder": str(folder), "features": "memory", "cases": cases}
            found = contenders.run(name, job, contenders.TUNED_ALLOCATOR if title in TUNED else {})
            print(f"  {title}:", *(f"{result['ms']:.3g}" for result in found), file=sys.stderr)
            for key, result in zip(keys, found, strict=True):
                results[*key, title].append(result)
    return {
        key: {unit: statistics.median(run[unit] for run in runs) for unit in ("ms", "rows")}
        for key, runs in results.items()
    }


def report(graph: str, stage: str, shapes: list[str], results: dict) -> None:
    titles = [title for title in OURS | PEERS | TUNED if (stage, shapes[0], title) in results]
    rivals = {"Gain": SAME_RULE if stage == "sample" else dict.fromkeys(OURS, PEERS)}
    if stage == "features":
        rivals["Gain on tuned"] = dict.fromkeys(OURS, TUNED)
    rows = []
    for shape in shapes:
        ms = {title: results[stage, shape, title]["ms"] for title in titles}
        gains = [
            " / ".join(f"{min(ms[peer] for peer in peers[ours]) / ms[ours]:.1f}x" for ours in OURS)
            for peers in rivals.values()
        ]
        sizes = [
            " / ".join(f"{results[stage, shape, title]['rows'] / 1000:.0f}k" for title in group)
            for group in (OURS, PEERS)
        ]
        rows.append([shape, *ms.values(), *gains, *sizes])
    header = ["Seeds x hops", *titles, *rivals, "Our rows", "Peers' rows"]
    harness.print_table(f"{graph}, {stage}: milliseconds per batch", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench loaders")
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--stages", nargs="*", choices=STAGES, default=list(STAGES))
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
