import json

import numpy as np
import pytest

from igb.training.profiling import compare, disk, usage
from igb.training.profiling.measure import measure

SMALL = ("--batch-size", 32, "--hidden", 8, "--fanout", "3,3", "--steps", 5)


def test_a_run_has_its_own_process_and_writes_every_output(cli, papers, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    np.ones(400 << 20, np.uint8)  # Raises this process's peak, which must not show in the run's.
    report, trace = tmp_path / "report.html", tmp_path / "trace.json"
    found = cli("profile", papers.path, *SMALL, "--report", report, "--trace", trace, "--json")
    (run,) = found["runs"]
    assert set(found["seconds"]) == {"sample", "fetch", "read", "copy", "compute", "wait"}
    assert run["gpu_use"] is None
    assert run["base_memory_bytes"] <= run["peak_memory_bytes"] < usage.peak_memory()
    assert run["bottleneck"]["sentence"].partition(":")[0] in report.read_text()
    events = json.loads(trace.read_text())["traceEvents"]
    computed = [event["dur"] for event in events if event["name"] == "compute"]
    assert len(computed) == 5
    assert sum(computed) == pytest.approx(found["seconds"]["compute"] * 1e6, abs=5)


def test_a_comparison_fits_in_80_columns(cli, papers, monkeypatch):
    monkeypatch.setattr(compare, "measure_apart", measure)
    monkeypatch.setattr(compare.progress, "say", lambda message: None)
    monkeypatch.setattr(disk, "SECONDS", 0)
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli("profile", papers.path, *SMALL, "--placement", "memory,mmap,disk").splitlines()
    assert max(map(len, lines)) <= 80
    assert ["Placement", "memory", "mmap", "disk"] in map(str.split, lines)
    (rows,) = (line.split()[3:] for line in lines if "Rows a step" in line)
    assert rows == rows[:1] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--report", "absent/report.html"], "folder that exists"),
        (["--report", "x" * 250], "too long"),
        (["--report", "."], "not a file"),
        (["--trace", "notes.json"], "--overwrite"),
        (["--report", "out", "--trace", "./out"], "its own file"),
        (["--placement", "memory,dsk"], "one or more of"),
        (["--memory", "lots"], "8GiB"),
        (["--steps", "0"], "steps must be"),
        (["--warmup", "nan"], "warmup must be"),
        (["--features", "other"], "no feature set"),
    ],
)
def test_mistakes_fail_before_the_run(cli, papers, tmp_path, monkeypatch, arguments, message):
    monkeypatch.delattr(compare, "measure_apart")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.json").write_text("{}")
    assert message in cli("profile", papers.path, *arguments, exit_code=1)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["{}"]
