"""The same dataset however the work is cut, wherever it runs and whenever it is stopped."""

import errno
import gzip
import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

import igb
from igb.errors import DatasetExistsError, DatasetNotFoundError, IGBError, InputError
from igb.pipelines import sorting
from igb.pipelines.build import matching
from igb.pipelines.runner import ThreadRunner


class Watched(ThreadRunner):
    """Notes each step, and fails at the end of the one named."""

    def __init__(self, fail_at=None, error=KeyboardInterrupt):
        super().__init__(1)
        self.steps, self.fail_at, self.error = [], fail_at, error

    def map(self, description, task, items):
        results = super().map(description, task, items)
        self.steps.append(description)
        if description == self.fail_at:
            raise self.error
        return results


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_synthetic_sources_are_marked(synthetic):
    ds = synthetic[1].ds
    assert ds.synthetic
    assert "ODC" not in json.dumps(ds.manifest["provenance"]["sources"])
    assert list(ds.num_nodes) == ["paper", "author", "institute", "fos", "journal", "conference"]


def test_partitions_and_row_order_change_no_byte(synthetic, dumps, small_tasks, monkeypatch):
    original, built = synthetic
    for file in (file for side in ("mag", "s2") for file in (original.root / side).glob("*/*")):
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        rows, name = data.splitlines(keepends=True), file.relative_to(original.root)
        random.Random(0).shuffle(rows)
        if file.suffix == ".gz":
            dumps.write(f"{name}-a", b"".join(rows[::2]))
            rows = rows[1::2]
        dumps.write(str(name), b"".join(rows))
    monkeypatch.setattr(sorting, "BUCKET_KEYS", 4096)
    shuffled = dumps.build(sizes=small_tasks, runner=ThreadRunner(2))
    assert shuffled.contents() == built.contents()
    assert shuffled.report == built.report


def test_a_stopped_build_resumes_at_any_stage(synthetic, tmp_path):
    dumps, built = synthetic
    stops = ["Matching papers", "Writing cites", "Choosing fields", "Writing the paper table"]
    stops += ["Writing conflicts", "Choosing authors", "Writing written_by", "Writing topic"]
    for earlier, step in zip(["Reading records", *stops], stops, strict=False):
        with pytest.raises(KeyboardInterrupt):
            dumps.build(tmp_path / "ds", runner=(runner := Watched(step)))
        assert ("Reading records" in runner.steps) == (earlier == "Reading records")
        with pytest.raises(DatasetNotFoundError, match="unfinished"):
            igb.open(tmp_path / "ds")
    resumed = dumps.build(tmp_path / "ds", runner=(runner := Watched()))
    assert "Writing written_by" not in runner.steps
    assert (resumed.contents(), resumed.report) == (built.contents(), built.report)


@pytest.mark.parametrize("change", ["nothing", "input", "option"])
def test_a_full_disk_resumes_unless_something_changed(dumps, change):
    dumps.mag(1, 2)
    full = Watched("Reading text", OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
    with pytest.raises(IGBError, match=r"is full\. Free some space"):
        dumps.build(dumps.root / "ds", runner=full)
    if change == "input":
        dumps.mag(1, 3)
    built = dumps.build(
        dumps.root / "ds", runner=(runner := Watched()), seed=int(change == "option")
    )
    assert ("Reading records" in runner.steps) == (change != "nothing")
    assert built.keys() == [1, 3 if change == "input" else 2]
    with pytest.raises(DatasetExistsError):
        dumps.build(dumps.root / "ds")


@pytest.mark.parametrize("table", ["Papers.txt", "PaperAuthorAffiliations.txt"])
def test_too_many_bad_rows_lose_no_stage_and_are_checked_again(dumps, table):
    dumps.mag(1, 2, references=[(1, 2)], authors=[(1, 5, "A"), (2, 5, "A")])
    file, out = dumps.root / "mag" / table, dumps.root / "ds"
    file.write_bytes(file.read_bytes() + b"x" + file.read_bytes().splitlines(keepends=True)[0])
    for share in (0.01, 0.2):
        with pytest.raises(InputError, match="1 of the 3 rows"):
            dumps.build(out, runner=(runner := Watched()), max_bad_share=share)
    assert not runner.steps
    built = dumps.build(out, runner=runner, max_bad_share=0.5)
    assert "Reading records" not in runner.steps
    fresh = dumps.build(max_bad_share=0.5)
    assert built.contents() == fresh.contents()
    assert built.ds.manifest["provenance"] == fresh.ds.manifest["provenance"]


def test_too_little_memory_for_matching_is_said_first(dumps, monkeypatch):
    dumps.mag(1, 2)
    monkeypatch.setattr(matching, "BYTES_PER_RECORD", 2**30)
    with pytest.raises(IGBError, match=r"needs about 2\.0 GiB"):
        dumps.build(memory="1GiB")


def test_a_killed_script_leaves_no_worker_and_resumes(synthetic, tmp_path, small_tasks):
    dumps, built = synthetic
    script, out = tmp_path / "no_main_guard.py", tmp_path / "ds"
    script.write_text(
        "from igb.pipelines.build import build\nfrom igb.pipelines.build.job import Sizes\n"
        f"build({str(out)!r}, 'mag', 's2', workers=1, sizes={small_tasks})"
    )
    with psutil.Popen([sys.executable, script], cwd=dumps.root) as job:
        try:
            wait_for((out / ".partial/create/scratch/done/citations").exists)
            workers = job.children()
        finally:
            job.kill()
    wait_for(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))
    resumed = dumps.build(out, runner=(runner := Watched()), sizes=small_tasks)
    assert workers
    assert "Sorting cites" not in runner.steps
    assert resumed.contents() == built.contents()


def test_an_existing_cluster_that_loses_a_worker(synthetic, tmp_path, small_tasks):
    dumps, built = synthetic
    file, out = tmp_path / "scheduler.json", tmp_path / "ds"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:

        def start(*arguments):
            command = [
                sys.executable,
                "-m",
                "dask",
                *arguments,
                "--scheduler-file",
                file,
                *loopback,
            ]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        worker = ["worker", "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path / "dask"]
        doomed, _ = start(*worker), start(*worker)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        job = pool.submit(dumps.build, out, runner=None, scheduler=address, sizes=small_tasks)
        wait_for(lambda: job.done() or (out / ".partial/create/scratch/text").exists())
        doomed.kill()
        assert job.result(120).contents() == built.contents()
