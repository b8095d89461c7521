import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import RidgeClassifier

import igb
from igb import store
from igb.errors import DatasetExistsError, DatasetNotFoundError, InputError
from igb.pipelines.runner import ThreadRunner
from igb.pipelines.synth import graph
from igb.pipelines.synth.graph import synth_graph
from igb.store import layout


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return synth_graph(tmp_path_factory.mktemp("tiny") / "ds", "tiny", heterogeneous=True, width=8)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(layout, "SHARD_BYTES", 1 << 16)
    monkeypatch.setattr(graph, "_BLOCK_NODES", 500)


def test_tiny_has_the_official_counts(tiny):
    assert list(tiny.num_nodes.values()) == [100_000, 357_041, 8_738, 84_220, 8_101, 398]
    seen = [adjacency.num_edges for adjacency in tiny.adjacencies()]
    assert seen[:6] == [447_416, 471_443, 325_410, 718_445, 85_765, 1_512]
    assert tiny.synthetic
    assert store.verify(tiny).problems == []


def test_citations_are_skewed_homophilous_and_go_back_in_time(tiny):
    citing, cited = edges = tiny.edges("cites")
    assert 234 / 1.5 < np.bincount(edges.ravel()).max() < 234 * 1.5
    labels, years = tiny.labels(), tiny.years()
    assert (labels[citing] == labels[cited]).mean() == pytest.approx(0.55, abs=0.015)
    assert (years[citing] >= years[cited]).all()
    assert (years.min(), years.max()) == (1900, 2021)


def test_every_node_of_another_type_is_linked_and_a_paper_has_one_venue_at_most(tiny):
    for adjacency in tiny.adjacencies()[1:6]:
        assert np.diff(adjacency.indptr.read()).min() >= 1
    assert np.bincount(np.hstack([tiny.edges("published"), tiny.edges("venue")])[0]).max() == 1


@pytest.mark.parametrize(("task", "classes"), [("coarse", 19), ("fine", 2983)])
def test_both_tasks_use_all_classes_and_are_split(tiny, task, classes):
    assert len(np.unique(tiny.labels(task))) == len(tiny.class_names(task)) == classes
    parts = [tiny.split(part, task) for part in ("train", "val", "test")]
    assert list(map(len, parts)) == [60_000, 20_000, 20_000]
    assert len(np.unique(np.concatenate(parts))) == 100_000


def test_features_hint_at_the_class_and_neighbours_add_to_that(tmp_path):
    ds = synth_graph(tmp_path / "ds", papers=10_000, width=128)
    x, y, train, test = ds.features()[:], ds.labels(), ds.split("train"), ds.split("test")
    assert len(np.unique(x, axis=0)) == len(x)
    edges = ds.edges(both_directions=True)
    around = sparse.csr_array((np.ones(edges.shape[1]), edges), shape=(len(x), len(x))) @ x
    alone, together = (
        RidgeClassifier().fit(rows[train], y[train]).score(rows[test], y[test])
        for rows in (x, np.hstack([x, around]))
    )
    assert 0.6 < alone < 0.8
    assert together > alone


def test_the_homogeneous_graph_is_the_papers_of_the_heterogeneous_one(tmp_path):
    one, both = (synth_graph(tmp_path / str(n), papers=300, heterogeneous=n) for n in (False, True))
    assert one.num_nodes == {"paper": 300}
    assert np.array_equal(one.edges(), both.edges())
    assert np.array_equal(one.features()[:], both.features()[:])


@pytest.mark.usefixtures("small_pieces")
def test_the_bytes_depend_on_the_seed_and_not_on_threads(tmp_path, contents):
    def make(seed, threads):
        out, runner = tmp_path / f"{seed}-{threads}", ThreadRunner(threads)
        return synth_graph(out, None, 1500, True, seed, 32, runner=runner)

    first, again, other = make(0, 1), make(0, 5), make(1, 1)
    assert contents(first.path) == contents(again.path)
    assert not np.array_equal(first.edges(), other.edges())
    assert not np.array_equal(first.features()[:], other.features()[:])


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("tasks", [2, 7])
def test_a_stopped_job_resumes(tmp_path, contents, stopping, tasks):
    whole, resumed, options = stopping(1000), stopping(1000), {"papers": 1500, "width": 32}
    synth_graph(tmp_path / "whole", **options, runner=whole)
    with pytest.raises(KeyboardInterrupt):
        synth_graph(tmp_path / "ds", **options, runner=stopping(tasks))
    with pytest.raises(DatasetNotFoundError, match="unfinished"):
        igb.open(tmp_path / "ds")
    synth_graph(tmp_path / "ds", **options, runner=resumed)
    assert resumed.left > whole.left
    assert contents(tmp_path / "ds") == contents(tmp_path / "whole")


def test_a_dataset_is_replaced_only_when_asked(tmp_path):
    synth_graph(tmp_path / "ds", papers=50)
    with pytest.raises(DatasetExistsError):
        synth_graph(tmp_path / "ds", papers=60)
    assert synth_graph(tmp_path / "ds", papers=60, overwrite=True).num_nodes == {"paper": 60}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either --size"),
        ({"size": "tiny", "papers": 100}, "either --size"),
        ({"size": "huge"}, "no size 'huge'"),
        ({"papers": 0}, "--papers must be"),
        ({"papers": 10**12}, "--papers must be"),
        ({"papers": 100, "width": 0}, "--width must be"),
        ({"papers": 10**9, "width": 16_384, "heterogeneous": True}, "has room for"),
    ],
)
def test_bad_options_write_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        synth_graph(tmp_path / "ds", **options)
    assert not (tmp_path / "ds").exists()
