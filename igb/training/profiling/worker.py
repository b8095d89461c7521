"""Measure in a fresh process, so that placements share no cache, allocator or peak memory.

It is a plain subprocess, which never imports the user's script.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from igb.errors import IGBError, needs_extra
from igb.store import Dataset
from igb.training.profiling.result import Run
from igb.training.settings import Settings

_SERVE = f"import sys; from {__name__} import serve; serve(sys.argv[1])"


class WorkerError(IGBError):
    """The process that ran a placement ended without a result."""


def measure_apart(ds: Dataset, settings: Settings, steps: int, warmup: float) -> Run:
    """Return what `measure` returns, or raise the error that it raises."""
    with tempfile.TemporaryDirectory(prefix="igb-profile-") as folder:
        answer = Path(folder, "answer")
        code = subprocess.run(
            [sys.executable, "-P", "-c", _SERVE, answer],
            input=pickle.dumps((ds, settings, steps, warmup)),
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        ).returncode
        if code == -signal.SIGKILL:
            raise WorkerError(
                "The run was killed, most likely for lack of memory. Lower --memory or "
                "--batch-size, or use --placement disk."
            )
        if code:
            raise WorkerError(f"The run ended with status {code}. Its last words are above.")
        result: Run | Exception = pickle.loads(answer.read_bytes())
    if isinstance(result, Exception):
        raise result
    return result


def serve(answer: str) -> None:
    """Be that process."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is for the parent to report.
    arguments = pickle.load(sys.stdin.buffer)
    result: Run | Exception
    try:
        with needs_extra(arguments[1].framework):
            from igb.training.profiling.measure import measure
        result = measure(*arguments)
    except (IGBError, OSError) as error:
        result = error
    Path(answer).write_bytes(pickle.dumps(result))
