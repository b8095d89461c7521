"""Full has 3.7 billion citations. Sparse files stand in for the bulk."""

import numpy as np

from igb.pipelines import topology
from igb.pipelines.official.folder import OfficialFolder
from igb.pipelines.sorting import Run, SortedKeys

PAST = 2**31 + 10


def test_edge_rows_past_2_to_the_31_are_read(tmp_path):
    path = tmp_path / "paper__cites__paper" / "edge_index.npy"
    path.parent.mkdir()
    np.lib.format.open_memmap(path, "w+", np.int64, (PAST, 2))[-1] = (5, 6)
    assert OfficialFolder(tmp_path).edges()[PAST - 1 :].tolist() == [[5, 6]]


def test_offsets_pass_2_to_the_31(tmp_path):
    np.memmap(tmp_path / "bulk", np.uint64, "w+", shape=PAST)  # All for target 0.
    last = Run.write(tmp_path / "last", np.array([1 << 32, 3 << 32, 3 << 32 | 9], np.uint64))
    keys = SortedKeys([Run(tmp_path / "bulk", PAST), last])
    assert (topology._offsets(keys, range(1, 5)) - PAST).tolist() == [0, 1, 1, 3]
    assert np.concatenate(list(keys.blocks(range(PAST + 2, PAST + 3)))) == [3 << 32 | 9]
