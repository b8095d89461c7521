"""The build report, in which every row that was read has exactly one outcome."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

# Parts of rows that other sections account for.
_UNREPORTED = ("claims", "fos_levels")


def check(counts: Mapping[str, int], *sections: str) -> None:
    """Raise unless the outcomes that later tasks counted add up to the rows that were read."""
    for section in sections:
        own = {key: n for key, n in counts.items() if key.rpartition("/")[0] == section}
        rows = own.pop(f"{section}/rows", 0)
        if rows != sum(own.values()):
            raise RuntimeError(f"A join lost or made rows: {section} has {rows}, but {own}.")


def nested(counts: Counter[str]) -> dict[str, Any]:
    """Return the counts as nested sections, without those that had no rows."""
    report: dict[str, Any] = {}
    for key in sorted(
        counts, key=lambda key: (key.rpartition("/")[0], not key.endswith("/rows"), key)
    ):
        *path, outcome = key.split("/")
        if path and path[0] not in _UNREPORTED and counts.get("/".join([*path, "rows"]), 1):
            section = report
            for name in path:
                section = section.setdefault(name, {})
            section[outcome] = counts[key]
    return report
