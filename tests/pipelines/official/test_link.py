import os
import pickle

import numpy as np
import pytest

import igb
from igb.errors import DamagedDatasetError, InputError
from igb.loaders.placement import PLACEMENTS
from igb.pipelines.official.importing import import_official


@pytest.fixture
def linked(tmp_path, mock):
    data = mock(raw=True)
    folder = data.folder(tmp_path)
    return data, folder, import_official(folder, link=True)


def snapshot(folder):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*.npy")}


def test_linked_rows_are_read_where_they_lie(linked, cli):
    data, folder, ds = linked
    data.check(ds)
    assert not list(ds.path.glob("graph.zarr/features/*/*/c"))
    for kind, offset in (("paper", 0), ("fos", 128)):
        array = pickle.loads(pickle.dumps(ds.features(kind).stored))
        (extent,) = array.extents
        assert (extent.file, extent.offset) == (folder / kind / "node_feat.npy", offset)
        for rows in (array.mapped, array.map(random_reads=True), array.load()):
            assert np.array_equal(rows, data.x[kind])
            assert not rows.flags.writeable
    assert cli("verify", ds.path, "--json")["ok"]


@pytest.mark.parametrize("placement", [p for p in PLACEMENTS if p not in ("uva", "gpu")])
def test_every_placement_serves_linked_rows(linked, placement):
    from igb.loaders.pyg import NeighborLoader

    data, _, ds = linked
    seeds = ds.split("train")
    batch = next(
        iter(NeighborLoader(ds, [5, 5], input_nodes=seeds, batch_size=64, placement=placement))
    )
    for kind, x in data.x.items():
        assert len(batch[kind].n_id)
        assert np.array_equal(batch[kind].x, x[batch[kind].n_id.numpy()])


def overwrite_a_row(path):
    with path.open("r+b") as file:
        file.write(bytes(4096))
    os.utime(path, (1, 1))


@pytest.mark.parametrize(
    "change", [os.unlink, lambda path: os.truncate(path, 4096), overwrite_a_row]
)
def test_a_moved_or_changed_file_is_named(linked, change):
    _, folder, ds = linked
    change(path := folder / "paper/node_feat.npy")
    for rows in (slice(None), [150]):
        with pytest.raises(DamagedDatasetError, match=f"{path} was (moved|changed)"):
            igb.open(ds.path).features()[rows]
    (problem,) = igb.store.verify(igb.open(ds.path)).problems
    assert str(path) in problem


def test_a_file_that_was_only_touched_still_serves(linked):
    data, folder, ds = linked
    os.utime(folder / "paper/node_feat.npy", (1, 1))
    assert np.array_equal(igb.open(ds.path).features()[[3]], data.x["paper"][[3]])


def test_the_users_files_outlive_edits_and_overwrites(linked):
    data, folder, ds = linked
    before = snapshot(folder)
    with igb.store.edit(ds, "replace") as draft:
        writer = draft.feature_array("roberta", "paper", 2)
        writer.write([np.ones((200, 2))])
        draft.set_features("roberta", {"paper": writer}, {})
    assert not list(ds.path.rglob("link.json"))
    import_official(folder, link=True, overwrite=True)
    data.check(import_official(folder, overwrite=True))
    assert snapshot(folder) == before


def test_files_inside_what_overwrite_replaces_are_refused(linked):
    data, _, ds = linked
    with pytest.raises(InputError, match="would replace"):
        import_official(data.folder(ds.path / "tables"), ds.path, overwrite=True)
