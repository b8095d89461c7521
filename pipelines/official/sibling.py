"""Take the papers from a download of the other type. In large and full, both have the same."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from igb import store
from igb.errors import IGBError
from igb.pipelines.official import assemble, release
from igb.store import Dataset, Draft, files
from igb.store.manifest import GRAPH, TABLES


def satisfies(dataset: Dataset, options: Mapping[str, Any]) -> bool:
    """Whether a dataset was downloaded from files as trusted as `options` ask for, of any type."""
    made = dataset.manifest["provenance"]
    if made["command"] != "download" or made["options"]["size"] != options["size"]:
        return False
    had = made["options"]
    if had["checksums"] == "verified":
        return options["checksums"] == "verified" or options["mirror"] in (None, had["mirror"])
    return bool(options["checksums"] != "verified" and options["mirror"] == had["mirror"])


def find(target: Path, options: Mapping[str, Any], distrust: bool) -> Dataset | None:
    """Return a whole download of the other type: at the target, beside it or under IGB_HOME.

    `distrust` reads all of it first: a dataset that is being replaced may share its damage.
    """
    for path in places(target):
        with suppress(IGBError, OSError):  # Not a dataset, or a damaged one.
            other = store.open(path)
            if _has_papers(other, options) and not (distrust and store.verify(other).problems):
                return other
    return None


def places(target: Path) -> list[Path]:
    """Return where the other type may be."""
    return list(dict.fromkeys([*sorted(target.parent.glob("*")), *store.list_datasets()]))


def is_near(other: Dataset, target: Path) -> bool:
    """Whether hard links reach from `target` to a dataset."""
    folder = next(path for path in (target, *target.parents) if path.exists())
    return folder.stat().st_dev == other.path.stat().st_dev


def copied_bytes(other: Dataset, target: Path) -> int:
    """Return the disk that `take_papers` needs: none where hard links reach."""
    return 0 if is_near(other, target) else sum(other.array(path).nbytes for path in _arrays(other))


def take_papers(draft: Draft, other: Dataset) -> None:
    """Give a draft the papers' features, labels, ids and citations, and any attached years."""
    ours, theirs = draft.manifest, other.manifest
    for path in _arrays(other):
        draft.discard(path)
        files.share_folder(other.path / GRAPH / path, draft.stage / GRAPH / path)
        ours["arrays"][path] = theirs["arrays"][path]
    if table := theirs["tables"].get("paper"):
        files.share_folder(
            other.path / TABLES / table["path"], draft.stage / TABLES / table["path"]
        )
        ours["tables"]["paper"] = table
    ours["relations"]["cites"] = theirs["relations"]["cites"]
    ours["labels"] = {task: theirs["labels"][task] for task in release.LABELS}
    ours["years"] = theirs["years"]
    official = theirs["features"][release.FEATURE_SET]
    own = ours["features"].get(release.FEATURE_SET, {"arrays": {}})["arrays"]
    ours["features"][release.FEATURE_SET] = {
        **official,
        "arrays": {"paper": official["arrays"]["paper"], **own},
    }
    ours["default_features"] = release.FEATURE_SET
    ours["provenance"]["sources"] = theirs["provenance"]["sources"]
    found = theirs["provenance"]["report"]
    assemble.report(draft).update(
        padding=found["padding"], edges={"cites": found["edges"]["cites"]}
    )


def _has_papers(other: Dataset, options: Mapping[str, Any]) -> bool:
    official = other.manifest["features"].get(release.FEATURE_SET)
    return (
        satisfies(other, options)
        and other.manifest["provenance"]["options"]["type"] != options["type"]
        and official is not None
        and official["made"] == release.FEATURES_MADE
        and all(other.array(path).extents for path in _arrays(other))
    )


def _arrays(dataset: Dataset) -> Iterator[str]:
    manifest = dataset.manifest
    cites = manifest["relations"]["cites"]
    for csc in (cites["forward"], cites["mirrored"]):
        yield from (csc["indptr"], csc["indices"])
    yield from (manifest["labels"][task]["array"] for task in release.LABELS)
    yield manifest["features"][release.FEATURE_SET]["arrays"]["paper"]
    if manifest["years"]:
        yield manifest["years"]
