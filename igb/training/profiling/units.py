"""Figures as people read them."""

ABSENT = "-"


def duration(seconds: float) -> str:
    """Return a time in the largest unit that leaves it readable."""
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 1 else milliseconds(seconds)


def milliseconds(seconds: float) -> str:
    """Return a time in the one unit that stages are compared in."""
    return f"{seconds * 1000:,.1f} ms"


def size(count: float | None) -> str:
    """Return bytes in the units that --memory takes."""
    if count is None:
        return ABSENT
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"


def rate(bytes_per_second: float | None) -> str:
    """Return a disk's rate."""
    return ABSENT if bytes_per_second is None else f"{bytes_per_second / 2**20:,.0f} MiB/s"


def share(part: float | None) -> str:
    """Return a part of 1."""
    return ABSENT if part is None else f"{part:.0%}"
