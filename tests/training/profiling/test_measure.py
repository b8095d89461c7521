from itertools import chain, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import igb
from igb.errors import InputError, MissingExtraError
from igb.loaders.meter import Span
from igb.training import Settings, Trainer
from igb.training.profiling import compare, profile, worker
from igb.training.profiling.measure import LEAD_IN, TIMED_EPOCH, is_steady, measure, overlap
from igb.training.profiling.steps import Step

SMALL = {"batch_size": 32, "hidden": 8, "fanout": (3, 3)}


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(compare, "measure_apart", measure)


def timed_rows(ds, settings, steps):
    loader = Trainer(ds, settings).loader("train")
    loader.set_epoch(TIMED_EPOCH)
    batches = islice(chain(loader, loader, loader), LEAD_IN, LEAD_IN + steps)
    if settings.framework == "dgl":
        return sum(len(ids) for nodes, _, _ in batches for ids in nodes.values())
    return sum(len(batch.n_id) for batch in batches)


@pytest.mark.usefixtures("in_this_process")
def test_placements_time_the_same_batches(papers):
    runs = profile(papers, placement="Memory, mmap;disk,disk", steps=12, **SMALL).runs
    assert [run.placement for run in runs] == ["memory", "mmap", "disk"]
    rows = timed_rows(papers, Settings(**SMALL), 12)
    assert {(run.rows, run.bytes) for run in runs} == {(rows, rows * 16 * 4)}
    assert [run.cache_hits is None for run in runs] == [True, True, False]
    assert [run.seconds["fetch"] > 0 for run in runs] == [False, True, True]
    for run in runs:
        computed = [span for span in run.spans if span.stage == "compute"]
        assert len(computed) == 12
        assert computed[-1].stop == pytest.approx(run.wall_seconds)
        assert run.steps_per_epoch == -(-len(papers.split("train")) // 32)
        assert run.epoch_seconds == pytest.approx(run.wall_seconds / 12 * run.steps_per_epoch)
        assert run.gpu_use is None


def test_every_row_is_a_cache_hit_or_a_read(tmp_path):
    rng = np.random.default_rng(0)
    edges, pages = rng.integers(600, size=(2, 3000)), rng.random((600, 1024), np.float32)
    ds = igb.from_arrays(tmp_path / "ds", edges, pages, np.arange(600) % 3)
    run = measure(ds, Settings(placement="disk", memory="20MiB", **SMALL), 8, 0)
    assert 0 < run.cache_hits < run.rows
    assert not run.is_warm
    assert run.cache_hits + run.disk_bytes // 4096 == run.rows
    assert 0 < run.seconds["read"] < run.seconds["fetch"]


def test_a_relational_model_in_dgl(academic):
    settings = Settings(model="rsage", framework="dgl", **SMALL)
    run = measure(academic, settings, 3, 0)
    assert run.rows == timed_rows(academic, settings, 3)
    assert run.placement == "memory"
    assert "fits in the memory budget" in run.reason


def step(served=0, done=0, disk_bytes=0):
    return Step(0, served, done, False, 1000, disk_bytes, 0)


def test_a_cache_is_warm_once_it_stops_missing_or_has_turned_over():
    cold = [step(disk_bytes=5000)] * 10
    assert not is_steady(cold, row_bytes=10, room=100_000)
    assert is_steady(cold * 4, row_bytes=10, room=100_000)
    assert is_steady(cold + [step(disk_bytes=50)] * 4, row_bytes=10, room=100_000)


@given(st.sets(st.integers(0, 60)), st.sets(st.integers(0, 60)))
def test_overlap_counts_the_moments_in_both(first, second):
    ours, theirs = (list(zip(x[::2], x[1::2], strict=False)) for x in map(sorted, (first, second)))
    moments = [{t for pair in pairs for t in range(*pair)} for pairs in (ours, theirs)]
    found = overlap([Span("fetch", "", *pair) for pair in ours], [step(*pair) for pair in theirs])
    assert found == len(moments[0] & moments[1])


def test_a_placement_that_fails_does_not_cost_the_others(papers, made_up_run, monkeypatch):
    def apart(ds, settings, *rest):
        if settings.placement == "memory":
            raise InputError("It does not fit.")
        return made_up_run()

    monkeypatch.setattr(compare, "measure_apart", apart)
    result = profile(papers, placement=["memory", "disk"])
    assert (len(result.runs), result.failed) == (1, {"memory": "It does not fit."})
    with pytest.raises(InputError, match="does not fit"):
        profile(papers, placement="memory")


@pytest.mark.parametrize(
    ("before", "error", "message"),
    [
        ("import os; os.kill(os.getpid(), 9)", worker.WorkerError, "lack of memory"),
        ("import sys; sys.modules['torch'] = None", MissingExtraError, "'pyg' extra"),
    ],
)
def test_a_worker_that_fails_says_why(papers, monkeypatch, before, error, message):
    monkeypatch.setattr(worker, "_SERVE", f"{before}; {worker._SERVE}")
    with pytest.raises(error, match=message):
        profile(papers)
