import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

import igb
from igb import store
from igb.errors import DatasetExistsError, InputError, NotInDatasetError
from igb.pipelines.embeddings import means
from igb.pipelines.embeddings.build import build_embeddings
from igb.pipelines.runner import ThreadRunner
from igb.store import layout


class Stopping:
    """Runs a number of tasks, and is then interrupted."""

    def __init__(self, tasks):
        self.left = tasks

    def map(self, description, task, items):
        for item in items:
            if not self.left:
                raise KeyboardInterrupt
            self.left -= 1
            task(item)


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(layout, "SHARD_BYTES", 1 << 16)
    monkeypatch.setattr(means, "SHARD_EDGES", 100)


def snapshot(ds):
    return {path: path.is_file() and path.read_bytes() for path in ds.path.rglob("*")}


def test_every_node_type_gets_its_rows(with_text, toy_model):
    result = build_embeddings(with_text(), toy_model)
    ds, oracle = result.dataset, SentenceTransformer(str(toy_model))
    papers = ds.table("paper").to_pylist()
    expected = {
        "paper": oracle.encode([f"{p['title'] or ''} {p['abstract'] or ''}" for p in papers]),
        "fos": oracle.encode(ds.table("fos")["name"].to_pylist()),
    }
    expected["paper"][:2] = 0
    for source, relation, kind in [
        ("paper", "written_by", "author"),
        ("author", "affiliated_to", "institute"),
        ("paper", "published", "journal"),
        ("paper", "venue", "conference"),
    ]:
        sources, targets = ds.edges(relation)
        expected[kind] = np.zeros((ds.num_nodes[kind], 64))
        for node in set(targets):
            expected[kind][node] = expected[source][sources[targets == node]].mean(axis=0)
    for kind in ds.num_nodes:
        np.testing.assert_allclose(ds.features(kind, "toy")[:], expected[kind], atol=1e-5)
    assert result.made["texts"]["paper"] == {"nodes": 300, "title_only": 100, "no_text": 2}
    assert result.made["model"] == str(toy_model)
    assert store.verify(ds).problems == []


def test_a_venue_with_millions_of_papers_keeps_its_precision():
    rows, found = np.float32([[0.1, 0.7], [0.3, 0.1]]), np.empty((1, 2), np.float32)
    papers = np.arange(6_000_000, dtype=np.int32) % 2
    assert means._average(np.array([0, len(papers)]), papers, rows, found)
    np.testing.assert_allclose(found, [[0.2, 0.4]], rtol=1e-6)
    assert not means._average(np.array([0, 2]), papers + 1, rows, found)


@pytest.mark.parametrize("tasks", [2, 5, 7])
def test_a_stopped_job_resumes_to_the_same_bytes(with_text, toy_model, tasks):
    whole, resumed, ds = Stopping(100), Stopping(100), with_text()
    expected = build_embeddings(with_text("whole"), toy_model, runner=whole).dataset
    with pytest.raises(KeyboardInterrupt):
        build_embeddings(ds, toy_model, runner=Stopping(tasks))
    assert igb.open(ds.path).feature_sets == []
    assert build_embeddings(ds, toy_model, runner=resumed).dataset.manifest == expected.manifest
    assert resumed.left == whole.left + tasks


def test_the_bytes_do_not_depend_on_threads(with_text, toy_model):
    one, many = (
        build_embeddings(with_text(str(n)), toy_model, runner=ThreadRunner(n)) for n in (1, 4)
    )
    assert one.dataset.manifest == many.dataset.manifest


def test_a_homogeneous_view_still_gives_rows_to_all_types(with_text):
    ds = build_embeddings(with_text().homogeneous(), "random").dataset
    assert ds.features("author").shape == (400, 1024)


def test_a_set_is_made_again_only_when_asked(with_text):
    ds = build_embeddings(with_text(), "random").dataset
    before, rows = snapshot(ds), ds.features()[:]
    assert not build_embeddings(ds, "random").is_new
    for other in ({"model": "random", "seed": 1}, {"model": "minilm", "name": "random"}):
        with pytest.raises(DatasetExistsError, match="made another way"):
            build_embeddings(ds, **other)
    assert snapshot(ds) == before
    replaced = build_embeddings(ds, "random", seed=1, overwrite=True).dataset.features()[:]
    assert abs(np.corrcoef(rows.ravel(), replaced.ravel())[0, 1]) < 0.01
    np.testing.assert_allclose(np.linalg.norm(replaced, axis=1), 1, atol=0.15)


def test_a_model_that_cannot_load_changes_nothing(with_text, tmp_path):
    ds = with_text()
    before = snapshot(ds)
    (tmp_path / "empty").mkdir()
    for model in (tmp_path / "empty", tmp_path / "absent", ""):
        with pytest.raises(InputError, match=r"Cannot load the model.*minilm"):
            build_embeddings(ds, model)
    assert snapshot(ds) == before


def test_a_dataset_without_text_is_refused_before_the_model_loads(papers):
    before = snapshot(papers)
    with pytest.raises(NotInDatasetError, match="no text for its paper nodes"):
        build_embeddings(papers)
    assert snapshot(papers) == before
