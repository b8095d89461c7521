"""Files that `igb export` wrote look official. Their record says what they really are."""

import json
from pathlib import Path

from igb.errors import InputError
from igb.pipelines.official import assemble, release
from igb.store import Draft
from igb.store.manifest import Source
from igb.store.schema import check_name

_MOST_BYTES = 1 << 20


def adopt(draft: Draft, folder: Path) -> None:
    """Take the sources, the synthetic mark and the feature set's name from an export's record."""
    path, manifest = folder / release.EXPORT_RECORD, draft.manifest
    if not path.is_file():
        return
    try:
        with path.open("rb") as file:
            record = json.loads(file.read(_MOST_BYTES))
        sources = [
            Source(name=str(s["name"]), licence=str(s["licence"])) for s in record["sources"]
        ]
        synthetic, name = bool(record["synthetic"]), check_name("feature set", record["features"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{path.name} is not what igb export wrote. Export again.") from None
    manifest["provenance"]["synthetic"], manifest["provenance"]["sources"] = synthetic, sources
    assemble.report(draft)["from_export"] = True
    if release.SOURCE not in sources or name != release.FEATURE_SET:
        features = manifest["features"].pop(release.FEATURE_SET)
        features["made"] = {"source": "igb export"}
        manifest["features"][name], manifest["default_features"] = features, name
