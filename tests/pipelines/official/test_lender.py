import shutil

import pytest

from igb import store
from igb.pipelines.export import export
from igb.pipelines.official.downloading import download
from igb.pipelines.official.importing import import_official


def fetched_share(host, data):
    return sum(r.stop - r.start for r in host.asked("paper/node_feat")) / data.x["paper"].nbytes


@pytest.mark.parametrize(
    ("size", "link", "checksums"), [("large", False, "unpublished"), ("full", True, "verified")]
)
def test_an_import_lends_its_features_and_no_more(official, mock, tmp_path, size, link, checksums):
    host, _ = official(data := mock(raw=True), size)
    given = mock(False)
    given.y["coarse"][:], given.edges["cites"] = 0, given.edges["cites"][:10]
    imported = import_official(folder := given.folder(tmp_path, size), link=link)
    ds = download(size, "heterogeneous")
    assert fetched_share(host, data) < 0.5
    made = ds.manifest["provenance"]
    assert made["options"]["checksums"] == checksums
    assert made["report"]["paper_features_from"] == f"igb-{size}"
    ours, theirs = (d.features().stored.extents[0].file for d in (ds, imported))
    assert ours.samefile(theirs) != link
    for path in (folder, imported.path):
        shutil.rmtree(path)
    data.check(store.open(ds.path))
    assert not store.verify(ds).problems


@pytest.mark.parametrize("fault", ["unfinished", "one row", "exported"])
def test_features_that_may_differ_are_fetched(official, mock, tmp_path, fault):
    size = "full" if fault == "one row" else "large"
    host, _ = official(data := mock(raw=True), size)
    given = mock(False, raw=True)
    if fault != "exported":  # No sample falls on row 1, so only the MD5 can tell.
        given.x["paper"][1 if fault == "one row" else slice(150, None)] = 0
    imported = import_official(given.folder(tmp_path, size))
    if fault == "exported":
        imported = import_official(export(imported, tmp_path / "out").path, overwrite=True)
    data.check(ds := download(size, "heterogeneous"))
    assert fetched_share(host, data) >= 1
    assert "paper_features_from" not in ds.manifest["provenance"]["report"]
    given.check(imported)
