"""The synthetic dumps, and whole builds from them as a user runs them."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from igb.pipelines.build import build
from igb.pipelines.cluster import ClusterRunner, cluster
from igb.pipelines.synth.dumps import synth_dumps


def dumps_of(folder: Path, papers: int, abstracts: float) -> Path:
    """Return the folder with mag/ and s2/, which are written unless they are there."""
    root = folder / f"{papers}-{abstracts}"
    if not (root / "s2").exists():
        synth_dumps(root, papers=papers, abstracts=abstracts)
    return root


def view(source: Path, target: Path, is_wanted: Callable[[str], bool], flat: bool = False) -> Path:
    """Return a folder of links to the files whose names are wanted."""
    shutil.rmtree(target, ignore_errors=True)
    for file in source.rglob("*"):
        name = file.relative_to(source)
        if file.is_file() and is_wanted(file.name if flat else str(name)):
            link = target / (file.name if flat else name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.absolute())
    return target


@contextmanager
def warm_cluster(work: Path) -> Iterator[ClusterRunner]:
    """Yield a local cluster that has already run a small build."""
    small = dumps_of(work, 2000, 0.6)
    with cluster(preload=["igb.pipelines.build"]) as runner:
        shutil.rmtree(build(work / "out", small / "mag", small / "s2", runner=runner).path)
        yield runner


class Timed:
    """A runner that adds up the seconds of some of its steps."""

    def __init__(self, runner: ClusterRunner, is_counted: Callable[[str], bool]) -> None:
        self.runner, self.is_counted, self.seconds = runner, is_counted, 0.0

    def map(self, description, task, items):
        started = time.perf_counter()
        results = self.runner.map(description, task, items)
        self.seconds += (time.perf_counter() - started) * self.is_counted(description)
        return results


def timed_build(dumps: Path, out: Path, *options: str) -> tuple[float, float]:
    """Run `igb build`. Return its seconds, and the peak of its processes' resident GiB."""
    sources = ["--mag", dumps / "mag", "--s2", dumps / "s2"]
    command = [sys.executable, "-m", "igb", "build", *sources, "--out", out, *options]
    started, peak = time.perf_counter(), 0
    job = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while job.poll() is None:
        # Pages that workers share, such as the mapped id tables, count once for each.
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (job, *job.children())))
        with suppress(psutil.TimeoutExpired):
            job.wait(0.1)
    seconds, log = time.perf_counter() - started, job.stderr.read()
    if not (out / "graph.zarr").exists():
        sys.exit(log)
    shutil.rmtree(out)
    return seconds, peak / 2**30
