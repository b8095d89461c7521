import pytest


@pytest.fixture(params=["papers", "academic"])
def graph(request):
    return request.getfixturevalue(request.param)
