import pytest

import igb
from igb import demo, store
from igb.pipelines.synth.graph import synth_graph


def test_the_demo_learns_and_a_second_run_keeps_everything(cli, monkeypatch):
    monkeypatch.setattr(demo, "PAPERS", 500)
    monkeypatch.setattr(demo, "_ABSTRACTS", 0.05)
    first = cli("demo", "--json")
    assert first["majority_baseline"] + 0.2 < first["test_accuracy"] < 1
    cli("build-embeddings", "--model", "random")
    ds = igb.open("synthetic-demo")
    assert (ds.synthetic, len(ds.num_nodes), ds.features().shape) == (True, 6, (500, 384))
    assert "igb info synthetic-demo" in cli("demo")
    assert igb.open("synthetic-demo").manifest == ds.manifest


def test_the_demo_leaves_what_is_not_its_own(cli, tmp_path):
    finished = synth_graph(tmp_path / "finished", papers=demo.PAPERS, width=4)
    provenance = finished.manifest["provenance"]
    with (
        pytest.raises(KeyboardInterrupt),
        store.create(tmp_path / "stopped", provenance, resume_key=1),
    ):
        raise KeyboardInterrupt
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "todo.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    for out in ("finished", "stopped", "notes", "notes/todo.txt"):
        assert "new" in cli("demo", "--out", tmp_path / out, exit_code=1)
    assert sorted(tmp_path.rglob("*")) == before
