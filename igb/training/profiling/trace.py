"""The timed steps in Chrome's trace event format, which Perfetto opens."""

import json
from typing import Any

from igb.training.profiling.result import Profile
from igb.training.profiling.table import title

SIGNATURE = '{"generator": "igb profile"'


def chrome_trace(profile: Profile) -> str:
    """Return JSON with a process for each placement, and a track for each of its threads."""
    events: list[dict[str, Any]] = []
    for pid, run in enumerate(profile.runs, 1):
        events.append(_name("process_name", pid, 0, run.placement))
        threads: dict[str, int] = {}
        for span in run.spans:
            if span.thread not in threads:
                threads[span.thread] = len(threads) + 1
                events.append(_name("thread_name", pid, len(threads), span.thread))
            # Whole microseconds, so that spans which touch never seem to overlap.
            start, stop = round(span.start * 1e6), round(span.stop * 1e6)
            where = {"pid": pid, "tid": threads[span.thread]}
            events.append({"name": span.stage, "ph": "X", "ts": start, "dur": stop - start} | where)
    about = {"title": title(profile), "synthetic": profile.synthetic}
    return json.dumps({"generator": "igb profile", "otherData": about, "traceEvents": events})


def _name(kind: str, pid: int, tid: int, name: str) -> dict[str, Any]:
    return {"name": kind, "ph": "M", "pid": pid, "tid": tid, "args": {"name": name}}
