import gzip
import json

import pytest

import igb
from igb.pipelines.build import build
from igb.pipelines.runner import ThreadRunner


@pytest.fixture
def from_real(real_data, tmp_path, keyed):
    def run(**folders):
        sources = {name: real_data / folder for name, folder in folders.items()}
        return keyed(build(tmp_path / "-".join(folders), **sources, runner=ThreadRunner()))

    return run


def records(path):
    with gzip.open(path) as lines:
        return list(map(json.loads, lines))


def joined(index):
    words = {at: word for word, positions in (index or {}).items() for at in positions}
    return " ".join(filter(None, map(words.get, sorted(words)))) or None


def test_mag_and_s2_give_the_expected_merge(real_data, tmp_path, cli, keyed):
    root = real_data / "mag-s2-3000"
    sources = ("--mag", root / "mag", "--s2", root / "s2")
    printed = cli("build", *sources, "--out", tmp_path / "ds", "--workers", 1, "--json")
    built, expected = (
        keyed(igb.open(tmp_path / "ds")),
        json.loads((root / "expected.json").read_text()),
    )
    keys = [paper["mag_id"] or f"s{paper['s2_id']}" for paper in expected["papers"]]
    columns = {name: built.values(name) for name in ("mag_id", "s2_id", "year")}
    columns["field"] = built.classes()
    columns["has_abstract"] = {key: bool(text) for key, text in built.values("abstract").items()}
    assert [{n: values[key] for n, values in columns.items()} for key in keys] == expected["papers"]
    assert printed["num_nodes"]["paper"] == len(keys)
    assert built.edges() == {(keys[a], keys[b]) for a, b in expected["citations"]}
    assert sum(map(bool, built.column("mag_id", "author"))) == expected["mag_authors"]
    assert printed["num_nodes"]["institute"] == expected["mag_institutes"]
    assert printed["num_edges"]["affiliated_to"] == expected["mag_affiliations"]
    assert not printed["synthetic"]


def test_each_source_alone_and_all_three(real_data, from_real):
    expected = json.loads((real_data / "mag-s2-3000" / "expected.json").read_text())
    mag, s2 = from_real(mag="mag-s2-3000/mag"), from_real(s2="mag-s2-3000/s2")
    for built, column in ((mag, "mag_id"), (s2, "s2_id")):
        assert built.column(column) == sorted(filter(None, (p[column] for p in expected["papers"])))
    assert mag.ds.num_edges["written_by"] == expected["mag_authorships"]
    assert list(s2.ds.num_nodes) == ["paper", "author"]
    every = from_real(mag="mag-s2-3000/mag", s2="mag-s2-3000/s2", openalex="openalex-3000")
    assert every.report["papers"]["openalex"]["matched_by_mag_id"] > 2500
    assert every.edges() >= mag.edges()
    assert set(every.column("openalex_id", "institute")) > {None}


@pytest.mark.parametrize(
    "folder", ["openalex-3000", "samples/openalex-2026", "samples/openalex-2023"]
)
def test_openalex(real_data, from_real, folder):
    built = from_real(openalex=folder)
    (file,) = [*(real_data / folder).glob("works.*"), *(real_data / folder).glob("*/works/*/*.gz")]
    works = {int(work["id"].rpartition("W")[2]): work for work in records(file)}
    ids = built.column("openalex_id")
    assert ids == sorted(works)
    assert built.column("title") == [works[n]["title"] or None for n in ids]
    assert built.column("language") == [works[n].get("language") for n in ids]
    assert built.column("abstract") == [joined(works[n]["abstract_inverted_index"]) for n in ids]
    cited = {(n, int(url.rpartition("W")[2])) for n in ids for url in works[n]["referenced_works"]}
    assert {(ids[a], ids[b]) for a, b in built.ds.edges().T} == {
        (a, b) for a, b in cited if a != b and b in works
    }
    tops = (
        [(-c["score"], c["display_name"]) for c in works[n]["concepts"] if c["level"] == 0]
        for n in ids
    )
    assert list(built.classes().values()) == [min(top)[1] if top else None for top in tops]


@pytest.mark.parametrize(
    ("folder", "papers", "with_mag_id", "abstracts", "labelled"),
    [("s2orc-2020", 1000, 936, 488, 953), ("s2-open-corpus", 100, 94, 63, None)],
)
def test_older_corpora(from_real, folder, papers, with_mag_id, abstracts, labelled):
    built = from_real(s2=f"samples/{folder}")
    counts = [sum(map(bool, built.column(name))) for name in ("s2_id", "mag_id", "abstract")]
    assert counts == [papers, with_mag_id, abstracts]
    assert labelled in (None, built.report["labels"]["coarse"]["labelled"])


def test_a_part_of_a_snapshot_is_reported(from_real):
    gaps = from_real(openalex="samples/openalex-2023").report["inputs"]["openalex"]
    assert (gaps["listed_parts"], gaps["absent_parts"]) == (465, 464)


def test_every_s2ag_dataset_in_one_folder(from_real):
    report = from_real(s2="samples/s2ag").report
    rows = {table: counts["rows"] for table, counts in report["files"]["s2"].items()}
    assert rows == {"papers": 100, "abstracts": 100, "citations": 120}
