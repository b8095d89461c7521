"""What the system has counted for this process."""

import re
import resource
from pathlib import Path

import psutil

_STATUS = Path("/proc/self/status")


def memory() -> int:
    """Return the resident bytes."""
    return int(psutil.Process().memory_info().rss)


def peak_memory() -> int:
    """Return the most bytes that were ever resident, mapped files included."""
    # Linux's ru_maxrss starts from the parent's. Where there is no /proc, it counts bytes.
    if _STATUS.exists() and (peak := re.search(r"VmHWM:\s*(\d+)", _STATUS.read_text())):
        return int(peak[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def disk_bytes() -> int:
    """Return the bytes read from storage, past any cache."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock * 512


def page_faults() -> int:
    """Return how often a mapped page had to be read from storage."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt
