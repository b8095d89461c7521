"""How soon the first batch comes under `mmap`, and whether memory stays flat over epochs."""

import json
import statistics
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import psutil

import igb
from benchmarks import harness

ADAPTERS = {"pyg": "NeighborLoader", "dgl": "DataLoader"}
EPOCHS = 8


def report(graph: str, dataset: Path, repeats: int) -> None:
    rows = []
    for framework in ADAPTERS:
        command = [sys.executable, "-P", "-m", __name__, framework, dataset]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
        rows.append([framework, *map(statistics.median, zip(*runs, strict=True))])
    header = ["Adapter", "First batch, s", "MiB after epoch 2", f"MiB after epoch {EPOCHS}"]
    harness.print_table(f"{graph} under mmap, in a new process", header, rows)


def observe(framework: str, path: str) -> list[float]:
    adapter = getattr(import_module(f"igb.loaders.{framework}"), ADAPTERS[framework])
    started = time.perf_counter()
    dataset = igb.open(path)
    seeds = dataset.split("train")[: 16 * 1024]
    loader = adapter(dataset, [10, 15], input_nodes=seeds, shuffle=True, placement="mmap")
    first, private = None, []
    for _ in range(EPOCHS):
        for _ in loader:
            first = first or time.perf_counter() - started
        memory = psutil.Process().memory_info()
        private.append((memory.rss - memory.shared) / 2**20)
    return [first, private[1], private[-1]]


if __name__ == "__main__":
    print(json.dumps(observe(*sys.argv[1:])))
