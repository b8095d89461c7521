import numpy as np
import pytest

import igb


@pytest.fixture(params=["papers", "academic"])
def graph(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    """Batches large enough for pooled buffers, several threads and streamed stores."""
    edges = np.random.default_rng(0).integers(8000, size=(2, 80_000))
    x = np.repeat(np.arange(8000, dtype=np.float32)[:, None], 512, axis=1)
    return igb.from_arrays(tmp_path_factory.mktemp("wide"), edges, x)
