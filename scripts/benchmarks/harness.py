"""What every benchmark shares: taking turns, scratch space, peers' environments and tables."""

import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
PEER_PACKAGES = {
    "pyg": ["pyg-lib", "pytorch=2.7.1=cpu*", "pytorch_geometric"],
    "dgl": ["dgl=2.3.0", "torchdata<0.10", "numpy<2", "pyyaml"],
}


def take_turns(contenders: Mapping[str, Callable[[], float]], repeats: int = 3) -> dict[str, float]:
    """Run the contenders in rotation, so that drift hits all alike, and return their medians."""
    results: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, measure in contenders.items():
            results[name].append(measure())
            print(f"  {name}: {results[name][-1]:.4g}", file=sys.stderr)
    return {name: statistics.median(values) for name, values in results.items()}


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield a folder under TMPDIR for a benchmark's data, and delete it afterwards."""
    with tempfile.TemporaryDirectory(prefix="igb-bench-") as folder:
        yield Path(folder)


def peer_python(name: str) -> Path:
    """Return the interpreter of a peer's own environment, made from conda-forge on first use."""
    prefix = Path(os.environ.get("IGB_BENCH_PEERS", ROOT / ".peers")) / name
    if not (prefix / "bin" / "python").exists():
        if not shutil.which("micromamba"):
            sys.exit("The peers' environments are made with micromamba. Install it first.")
        create = ["micromamba", "create", "-y", "-q", "-p", str(prefix), "-c", "conda-forge"]
        # conda-forge's DGL asks for a CUDA driver even to run on the CPU.
        environment = os.environ | {"CONDA_OVERRIDE_CUDA": "12.0"}
        subprocess.run([*create, "python=3.11", *PEER_PACKAGES[name]], env=environment, check=True)
    return prefix / "bin" / "python"


def machine() -> str:
    """Describe this machine in a line."""
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{psutil.cpu_count()} cores, {memory:.0f} GiB, {platform.machine()}, {platform.system()}"
    )


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table as Markdown, ready for the docs."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
