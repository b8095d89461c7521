"""These tests run in Numba's simulator, on a card that enforces the driver's rules."""

import gc
import sys
import threading
from contextlib import contextmanager

import numba
import pytest

from igb.loaders.cuda.card import SimulatedCard


class Watch:
    def __init__(self):
        self.pinned = {}
        self.handed_over = {}
        self.free = 1 << 30
        self.local = threading.local()

    def is_pinned(self, array):
        start = array.ctypes.data
        return any(0 <= start - at <= size - array.nbytes for at, size in list(self.pinned.items()))


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    numba.config.reload_config()  # numba.cuda reads it once, when it is first imported.
    pytest.importorskip("numba_cuda", reason="needs the cuda extra")
    from igb.loaders.cuda.launcher import SimulatedLauncher

    watch, view, launch = Watch(), SimulatedLauncher.host_view, SimulatedLauncher.__call__

    def register(self, address, size):
        assert size > 0
        assert address % 4096 == 0
        assert address not in watch.pinned
        watch.pinned[address] = size

    def hand_over(self, tensor):
        assert threading.current_thread() is threading.main_thread()
        watch.handed_over[tensor.untyped_storage().data_ptr()] = tensor

    @contextmanager
    def working(self, turn=0):
        watch.local.is_working = True
        yield
        watch.local.is_working = False

    def host_view(self, array):
        assert watch.is_pinned(array)
        return view(self, array)

    def launch_on_a_side_stream(self, *arguments):
        assert watch.local.is_working
        launch(self, *arguments)

    for method in (register, hand_over, working):
        monkeypatch.setattr(SimulatedCard, method.__name__, method)
    monkeypatch.setattr(SimulatedCard, "unregister", lambda self, at: watch.pinned.pop(at))
    monkeypatch.setattr(SimulatedCard, "free_bytes", lambda self: watch.free)
    monkeypatch.setattr(SimulatedLauncher, "host_view", host_view)
    monkeypatch.setattr(SimulatedLauncher, "__call__", launch_on_a_side_stream)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)  # The simulator spins while it waits for its threads.
    yield watch
    sys.setswitchinterval(interval)
    if watch.pinned:
        gc.collect()
    assert not watch.pinned
