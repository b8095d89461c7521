"""Time `igb subset` on a synthetic graph with one feature a node."""

import argparse
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

import igb
from benchmarks.harness import machine, print_table, scratch, take_turns
from igb.pipelines.subset import subset
from igb.pipelines.synth.graph import synth_graph


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parent", help="A dataset to cut. Default: 10M synthetic papers.")
    parser.add_argument("--papers", type=int, nargs="+", default=[100_000, 1_000_000])
    options = parser.parse_args()
    with scratch() as folder:
        if options.parent:
            parent = igb.open(options.parent)
        else:
            parent = synth_graph(folder / "parent", size="medium", width=1)
        subset(parent, folder / "compiling", papers=1)
        peaks: dict[str, int] = defaultdict(int)
        cuts = {n: partial(_cut, parent.path, folder / n, peaks) for n in map(str, options.papers)}
        rows = []
        for name, seconds in take_turns(cuts).items():
            report = igb.open(folder / name).manifest["provenance"]["report"]
            rows.append([int(name), seconds, peaks[name] >> 20, *_figures(report["subset"])])
        rows.append(
            [f"{parent.num_nodes['paper']:,} (parent)", "", "", *_figures(report["parent"])]
        )
    header = ["Papers", "Seconds", "Peak MiB, maps aside", "Homophily", "Mean degree", "Isolated"]
    print_table(f"igb subset ({machine()})", header, rows)


def _cut(parent: Path, out: Path, peaks: dict[str, int]) -> float:
    """Run the command, with as many papers as `out` is named for, and return its seconds."""
    command = ["subset", str(parent), "--papers", out.name, "--out", str(out), "--overwrite"]
    started = time.perf_counter()
    with psutil.Popen([sys.executable, "-m", "igb", *command], stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess):
                memory = job.memory_info()
                peaks[out.name] = max(peaks[out.name], memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.02)
    if job.returncode:
        sys.exit("igb subset failed.")
    return time.perf_counter() - started


def _figures(side: dict[str, Any]) -> list[object]:
    homophily = side["tasks"]["coarse"]["homophily"]
    return [f"{homophily:.2%}", f"{side['mean_degree']:.2f}", side["isolated"]]


if __name__ == "__main__":
    main()
