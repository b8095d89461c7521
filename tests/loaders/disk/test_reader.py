import errno
import os
import resource
from contextlib import closing

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from igb.errors import DamagedDatasetError
from igb.loaders.disk import lanes
from igb.loaders.disk.reader import RowFiles, RowReader
from igb.loaders.meter import Meter
from igb.loaders.threads import Crew
from igb.store.array_writer import ArrayWriter
from igb.store.layout import Layout


@pytest.fixture(params=["default", "no aio", "no direct reads"])
def system(request, monkeypatch):
    if request.param == "no aio":
        monkeypatch.setattr(lanes, "IN_FLIGHT", 2**30)  # The kernel refuses such a context.
    elif request.param == "no direct reads":
        real_open = os.open

        def refusing(path, flags, *rest, **more):
            if flags & getattr(os, "O_DIRECT", 0):
                raise OSError(errno.EINVAL, "Invalid argument")
            return real_open(path, flags, *rest, **more)

        monkeypatch.setattr(os, "open", refusing)


def stored(folder, values):
    layout = Layout.plan(values.shape, values.dtype, 64 << 10)
    writer = ArrayWriter("a", folder / "a", folder / "receipts", layout)
    writer.write([values])
    return writer.finish()


def read(source, rows, threads=4):
    out, meter = np.zeros((len(rows), source.row_bytes), np.uint8), Meter()
    with Crew(threads) as crew, closing(RowReader(source, crew, meter)) as reader:
        reader.read(np.asarray(rows), out.ctypes.data + np.arange(len(rows)) * source.row_bytes)
    return out, meter.counts


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    width=st.sampled_from([1, 3, 100, 1024, 1433, 20_000]),
    dtype=st.sampled_from(["uint8", "float16", "float32"]),
    count=st.integers(0, 1500),
)
def test_any_rows_of_any_width_equal_numpys(tmp_path_factory, system, width, dtype, count):
    rng = np.random.default_rng(count)
    sizes = (max(150_000 // width, 3), 0, 7)
    tables = [rng.integers(200, size=(rows, width)).astype(dtype) for rows in sizes]
    source = RowFiles(stored(tmp_path_factory.mktemp("rows"), table) for table in tables)
    rows = rng.integers(source.num_rows, size=count)
    assert np.array_equal(read(source, rows)[0].view(dtype), np.concatenate(tables)[rows])


def test_neighbouring_rows_share_a_read(tmp_path):
    source = RowFiles([stored(tmp_path, np.ones((16, 1024), np.float32))])
    assert read(source, [2, 9, 1, 3, 3])[1] == {"disk_reads": 2, "disk_bytes": 4 * 4096}


def test_a_short_or_failed_read_names_the_file(tmp_path, system):
    source = RowFiles([stored(tmp_path, np.ones((640, 1024), np.float32))])
    os.truncate(tmp_path / "a/c/7/0", 5000)
    with pytest.raises(DamagedDatasetError, match="c/7/0 is short"):
        read(source, np.arange(0, 640, 2))
    unreadable = os.open(tmp_path / "a/c/20/0", os.O_WRONLY)
    os.dup2(unreadable, int(source.extents["descriptor"][20]))
    os.close(unreadable)
    with pytest.raises(DamagedDatasetError, match="c/20/0 could not be read"):
        read(source, np.arange(200, 640, 2))


def test_more_files_than_the_soft_limit_allows(tmp_path):
    array = stored(tmp_path, np.ones((16, 1024), np.float32))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        for source in [RowFiles([array] * 700) for _ in range(3)]:
            assert (read(source, [4799])[0].view(np.float32) == 1).all()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
