import numpy as np
import pyarrow as pa
import pytest

import igb
from igb import store
from igb.errors import DatasetExistsError, DatasetNotFoundError, InputError
from igb.loaders.pyg import NeighborLoader
from igb.pipelines.official.importing import import_official
from igb.pipelines.subset import copying, pipeline, selection, subset
from igb.store import adjacency, layout
from igb.store.array_writer import ArrayWriter

RING = np.array([np.arange(40), np.roll(np.arange(40), 1)])


def contents(ds):
    files = (path for path in ds.path.rglob("*") if path.is_file())
    return {path.relative_to(ds.path): path.read_bytes() for path in files}


def unmet(ds):
    return ds.manifest["provenance"]["report"]["unmet"]


def test_everything_comes_along(synthetic, tmp_path, check_induced):
    ds = subset(synthetic.path, tmp_path / "ds", papers=700)
    ids = check_induced(ds, synthetic)
    assert len(ids["paper"]) == 700
    assert ds.synthetic
    for name in ("written_by", "affiliated_to", "topic", "published", "venue"):
        (source, _, target), edges = synthetic.adjacency(name).edge_type, synthetic.edges(name)
        assert np.array_equal(ids[target], np.unique(edges[1, np.isin(edges[0], ids[source])]))
    check_induced(subset(ds, tmp_path / "again", papers=50), ds)


def test_one_seed_nests_and_another_differs(academic, tmp_path, parent_ids):
    small, large, other = (
        subset(academic, tmp_path / f"{count}-{seed}", papers=count, seed=seed)
        for count, seed in ((30, 5), (120, 5), (30, 6))
    )
    for kind in academic.num_nodes:
        assert set(parent_ids(small, kind)) <= set(parent_ids(large, kind))
    assert set(parent_ids(small)) != set(parent_ids(other))


def test_threads_and_blocks_do_not_change_a_byte(academic, tmp_path, monkeypatch):
    expected = contents(subset(academic, tmp_path / "one", papers=100, threads=1))
    monkeypatch.setattr(adjacency, "_BLOCK_EDGES", 97)
    monkeypatch.setattr(selection, "_BLOCK", 31)
    monkeypatch.setattr(copying, "_BLOCK_BYTES", 200)
    assert contents(subset(academic, tmp_path / "many", papers=100, threads=5)) == expected


def test_tables_in_several_parts(papers, tmp_path, monkeypatch, check_induced):
    parent = igb.from_arrays(tmp_path / "parent", papers.edges(), labels=papers.labels())
    table = pa.table({"title": [f"Paper {n}" for n in range(500)]})
    with store.edit(parent, "titles") as draft:
        writer = draft.table("paper", 4)
        for part, rows in enumerate((table[:200], table[:0], table[200:201], table[201:])):
            writer.write_part(part, table.schema, [rows])
        draft.set_table("paper", writer)
    monkeypatch.setattr(copying, "_BATCH_ROWS", 17)
    check_induced(subset(parent.path, tmp_path / "ds", papers=90), igb.open(parent.path))


def test_a_stopped_job_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "SHARD_BYTES", 1)
    rows = np.random.default_rng(0).random((40, 4096), np.float32)
    parent = igb.from_arrays(tmp_path / "parent", RING, rows, np.arange(40) % 2)
    expected = contents(subset(parent, tmp_path / "whole", papers=20))
    write, written, room = ArrayWriter.write_shard, [], 3

    def write_shard(writer, shard, blocks):
        if writer.path.startswith("features"):
            if len(written) == room:
                raise OSError("No space left on device")
            written.append(shard)
        write(writer, shard, blocks)

    monkeypatch.setattr(ArrayWriter, "write_shard", write_shard)
    with pytest.raises(OSError, match="No space"):
        subset(parent, tmp_path / "ds", papers=20, threads=1)
    with pytest.raises(DatasetNotFoundError, match="unfinished"):
        igb.open(tmp_path / "ds")
    room = None
    monkeypatch.setattr(pipeline, "ordered_papers", None)
    monkeypatch.setattr(copying, "write_relation", None)
    assert contents(subset(parent, tmp_path / "ds", papers=20)) == expected
    assert sorted(written) == list(range(5))


def test_linked_features_are_copied(tmp_path, check_induced):
    folder, rng = tmp_path / "tiny" / "processed", np.random.default_rng(0)
    for name, values in {
        "paper/node_feat.npy": rng.random((400, 1024), np.float32),
        "paper/node_label_19.npy": rng.integers(19, size=400).astype(np.float32),
        "paper/node_label_2K.npy": rng.integers(2983, size=400).astype(np.float32),
        "paper__cites__paper/edge_index.npy": rng.integers(400, size=(3000, 2)),
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / name, values)
    parent = import_official(folder, tmp_path / "parent", link=True)
    ds = subset(parent, tmp_path / "ds", papers=40)
    ids, rows = check_induced(ds, parent), parent.features()[:]
    assert {"random", "contiguous", "mlperf"} <= set(ds.manifest["splits"])
    (folder / "paper/node_feat.npy").unlink()
    assert np.array_equal(igb.open(ds.path).features()[:], rows[ids["paper"]])


@pytest.mark.parametrize(
    ("edges", "labels", "count", "missed"),
    [
        (RING[:, :0], np.arange(40) % 2, 10, {"degree", "isolated"}),
        ({}, None, 10, {"degree", "isolated"}),
        (RING, None, 10, {"degree"}),
        (RING, np.full(40, -1), 10, {"degree", "labelled"}),
        (RING, np.where(np.arange(40) < 5, 0, -1), 10, {"degree", "labelled"}),
        (RING, np.arange(40) // 20, 40, {"degree"}),
        (RING, np.arange(40) // 20, 1, {"degree", "isolated", "class_shares", "homophily"}),
    ],
)
def test_odd_parents_say_what_was_missed(tmp_path, check_induced, edges, labels, count, missed):
    parent = igb.from_arrays(tmp_path / "parent", edges, labels=labels, num_nodes=40)
    ds = subset(parent, tmp_path / "ds", papers=count)
    assert len(check_induced(ds, parent)["paper"]) == count
    assert set(unmet(ds)) == missed


def test_a_users_own_node_types(tmp_path, check_induced):
    edges = {
        ("paper", "cites", "paper"): RING,
        ("user", "reads", "paper"): RING,
        ("user", "knows", "user"): RING,
        ("paper", "won", "prize"): RING[:, :0],
    }
    counts = {"paper": 40, "user": 40, "prize": 2, "apart": 3}
    rows = {kind: np.arange(count)[:, None] for kind, count in counts.items()}
    parent = igb.from_arrays(tmp_path / "parent", edges, rows, np.zeros(40))
    ds = subset(parent, tmp_path / "ds", papers=10)
    check_induced(ds, parent)
    assert ds.num_nodes == {"paper": 10, "user": 10, "prize": 0, "apart": 3}
    (batch,) = NeighborLoader(ds, [-1], input_nodes=np.arange(10), batch_size=10)
    assert len(batch["user"].x) == 10
    assert subset(parent.homogeneous(), tmp_path / "view", papers=9).num_nodes == {"paper": 9}


def test_mistakes_are_refused_and_lose_nothing(papers, tmp_path):
    for count in (0, -1, 501):
        with pytest.raises(InputError, match="from 1 to 500"):
            subset(papers, tmp_path / "ds", papers=count)
    assert not (tmp_path / "ds").exists()
    ds = subset(papers, tmp_path / "ds", papers=20)
    (tmp_path / "alias").symlink_to(ds.path)
    with pytest.raises(InputError, match="dataset to cut from"):
        subset(ds, tmp_path / "alias", papers=5, overwrite=True)
    with pytest.raises(DatasetExistsError):
        subset(papers, ds.path, papers=5)
    assert igb.open(ds.path).num_nodes == {"paper": 20}
    assert subset(papers, ds.path, papers=5, overwrite=True).num_nodes == {"paper": 5}
