import os
import pickle
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from igb.errors import InputError
from igb.pipelines.official import id_pickle
from igb.pipelines.official.importing import import_official


def save(path, value, protocol):
    with path.open("wb") as file:
        header = {"descr": "|O", "fortran_order": False, "shape": ()}
        np.lib.format.write_array_header_1_0(file, header)
        pickle.dump(np.array(value, object), file, protocol)
    return path


def read(path):
    return [tuple(pair) for pairs in id_pickle.read_pairs(path, "map") for pair in pairs.tolist()]


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("key", [int, str, float, np.int64, np.uint64, np.float64, np.str_])
@pytest.mark.parametrize("size", [1, 2, 3001])
def test_pairs_are_those_that_numpy_unpickles(tmp_path, protocol, key, size):
    rng = np.random.default_rng(size)
    ids = (2 ** rng.uniform(0, 50, size)).astype(int).tolist()
    rows = range(size) if size % 2 else np.arange(size, dtype=np.int32)
    path = save(tmp_path / "map.npy", dict(zip(map(key, ids), rows, strict=True)), protocol)
    expected = np.load(path, allow_pickle=True).item()
    assert read(path) == [(int(key), int(row)) for key, row in expected.items()]


def test_memory_does_not_grow_with_the_map(tmp_path):
    size = id_pickle._BATCH * 2 + 5
    np.save(tmp_path / "map.npy", dict(zip(range(2**32, 2**32 + size), range(size), strict=True)))
    read(save(tmp_path / "warm.npy", {1: 2}, 3))
    tracemalloc.start()
    total = sum(int(pairs[:, 1].sum()) for pairs in id_pickle.read_pairs(tmp_path / "map.npy", ""))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == size * (size - 1) // 2
    assert peak < id_pickle._BATCH * 16 * 1.2


@pytest.mark.parametrize("key", ["name", -1, np.int32(-1), 1.5, 2**63, None, (1, 2), b"1"])
def test_other_keys_are_refused(tmp_path, key):
    with pytest.raises(InputError, match="whole numbers"):
        read(save(tmp_path / "map.npy", {5: 0, key: 1}, 4))


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(128, 400), st.binary(max_size=3), st.integers(129, 600))
def test_a_damaged_pickle_gives_pairs_or_an_input_error(tmp_path, at, junk, length):
    path = save(tmp_path / "map.npy", {np.int64(n * 999): n for n in range(9)}, 3)
    data = path.read_bytes()
    path.write_bytes((data[:at] + junk + data[at + len(junk) :])[:length])
    with suppress(InputError):
        assert len(read(path)) <= 9


def test_nothing_in_a_map_is_run_and_the_dataset_is_made_without_it(tmp_path, mock, cli):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = mock().folder(tmp_path)
    np.save(folder / "paper/paper_id_index_mapping.npy", {Call(): 0})
    np.save(folder / "author/author_id_index_mapping.npy", np.array(Call()))
    np.save(folder / "fos/fos_id_index_mapping.npy", {7: 12})
    np.save(folder / "conference/conference_id_index_mapping.npy", {70: 2, 0: 0})
    (folder / "journal/journal_id_index_mapping.npy").unlink()
    ds = import_official(folder)
    assert not (tmp_path / "ran").exists()
    lacking = ds.manifest["provenance"]["report"]["without_ids"]
    assert set(lacking) == {"paper", "author", "fos", "journal"}
    assert ds.table("conference")["mag_id"].to_pylist() == [0, None, 70]
