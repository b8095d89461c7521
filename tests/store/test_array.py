import os
import pickle
import re

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import igb
from igb.errors import DamagedDatasetError
from igb.store import array as arrays
from igb.store.array_writer import ArrayWriter
from igb.store.layout import Layout


def new_writer(folder, shape, dtype):
    return ArrayWriter("a", folder / "a", folder / "receipts", Layout.plan(shape, dtype, 64 << 10))


@given(
    rows=st.one_of(st.integers(0, 40_000), st.sampled_from([8192, 16384, 16385])),
    width=st.sampled_from([(), (1,), (3,), (16,)]),
    dtype=st.sampled_from(["int16", "int64", "float32"]),
    blocks=st.integers(1, 7),
)
def test_stock_zarr_and_both_readers_see_what_was_written(
    tmp_path_factory, rows, width, dtype, blocks
):
    values = np.random.default_rng(rows).integers(999, size=(rows, *width)).astype(dtype)
    writer = new_writer(tmp_path_factory.mktemp("array"), values.shape, dtype)
    writer.write(np.array_split(values, blocks))
    stored = pickle.loads(pickle.dumps(writer.finish()))
    for found in (zarr.open_array(stored.folder, mode="r")[:], stored.mapped, stored.read()):
        np.testing.assert_array_equal(found, values, strict=True)


@pytest.mark.parametrize("rows", [99, 101])
def test_the_wrong_number_of_rows_is_refused(tmp_path, rows):
    with pytest.raises(ValueError, match="rows given"):
        new_writer(tmp_path, (100,), "int64").write([np.arange(rows)])


def test_an_array_with_a_shard_to_write_has_no_metadata(tmp_path):
    writer = new_writer(tmp_path, (20_000,), "int64")
    writer.write_shard(1, [np.zeros(8192)])
    assert writer.missing_shards() == [0, 2]
    with pytest.raises(ValueError, match="never written"):
        writer.finish()
    assert not (writer.folder / "zarr.json").exists()


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("read", [lambda rows: rows[[0]], lambda rows: rows[:]])
@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: os.truncate(path, 100), "is short"),
        (lambda path: flip(path, 5000), "was altered"),
        (lambda path: flip(path, -10), "was altered"),
    ],
)
def test_a_bad_shard_is_named_and_never_read(sharded, damage, problem, read):
    shard = sharded.path / "graph.zarr/features/input/paper/c/2/0"
    damage(shard)
    with pytest.raises(DamagedDatasetError, match=re.escape(f"{shard} {problem}")):
        read(igb.open(sharded.path).features())


def test_mapping_a_large_array_hashes_its_newest_shard(sharded, monkeypatch):
    monkeypatch.setattr(arrays, "SHARD_BYTES", 64 << 10)
    shard = sharded.path / "graph.zarr/features/input/paper/c/1/0"
    flip(shard, 0)
    os.utime(shard, (2e9, 2e9))
    with pytest.raises(DamagedDatasetError, match=re.escape(str(shard))):
        sharded.features()[0]


def test_a_map_is_read_only_and_holds_no_file_open(sharded):
    import psutil

    rows = sharded.features().stored.mapped
    assert not rows.flags.writeable
    assert not [file for file in psutil.Process().open_files() if str(sharded.path) in file.path]
