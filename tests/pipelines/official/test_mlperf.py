import numpy as np
import pytest
import torch

from igb.pipelines.official import mlperf, release
from igb.pipelines.official.importing import import_official


def reference(size):
    return torch.randperm(size, generator=torch.Generator().manual_seed(42)).numpy()


@pytest.mark.parametrize("size", [1, 7, 100_003])
def test_the_shuffle_is_torchs(monkeypatch, size):
    monkeypatch.setattr(mlperf, "_BLOCK", 999)
    shuffle = mlperf.Shuffle(size)
    ids = np.concatenate([shuffle.take(size // 3), shuffle.take(size - size // 3)])
    assert np.array_equal(ids, reference(size))


def test_full_begins_with_mlcommons_calibration_ids():
    ids = mlperf.Shuffle(release.FULL.mlperf_pool["fine"]).take(5000)
    assert ids[:5].tolist() == [31877852, 109930740, 141387703, 157142553, 148046695]
    assert ids[-3:].tolist() == [66369423, 16185166, 12581674]
    assert (ids >= release.FULL.labelled["fine"]).sum() == 121


def test_the_stored_split_keeps_the_shuffled_order(tmp_path, mock):
    ds = import_official(mock(False).folder(tmp_path))
    parts = [ds.split(part, 2983, "mlperf").tolist() for part in ("train", "val", "test")]
    assert parts == [reference(200)[:120].tolist(), [reference(200)[120]], []]
