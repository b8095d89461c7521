import pytest

import igb
from igb.errors import IGBError


def problems(path):
    try:
        return igb.store.verify(igb.open(path)).problems
    except IGBError as error:
        return [str(error)]


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize("damage", [flipped, lambda data: data[:-1], None])
def test_every_damaged_file_is_named(sharded, damage):
    files = [path for path in sharded.path.glob("*/**/*") if path.is_file()]
    assert igb.store.verify(sharded).files == len(files)
    for path in files:
        whole = path.read_bytes()
        path.write_bytes(damage(whole)) if damage else path.unlink()
        (problem,) = problems(sharded.path)
        assert str(path) in problem
        path.write_bytes(whole)
    assert problems(sharded.path) == []
