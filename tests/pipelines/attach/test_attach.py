import json
import sys

import numpy as np
import pyarrow as pa
import pytest

import igb
from igb import store
from igb.errors import InputError
from igb.pipelines.attach import attach, index, routing, tables
from igb.pipelines.build import build
from igb.pipelines.build.job import Sizes
from igb.pipelines.official.importing import import_official
from igb.pipelines.runner import ThreadRunner
from igb.pipelines.subset import subset
from igb.pipelines.synth.dumps import synth_dumps
from tests.pipelines.build.conftest import Dumps
from tests.pipelines.official import conftest as mocks

local_and_quick, official, serve = mocks.local_and_quick, mocks.official, mocks.serve


@pytest.fixture
def dumps(tmp_path):
    return Dumps(tmp_path / "dumps")


@pytest.fixture
def with_ids(tmp_path):
    """Makes a labelled dataset that has nothing but these MAG ids in its tables."""

    def make(**ids):
        counts = {kind: len(values) for kind, values in ids.items()}
        labels = np.zeros(counts["paper"])
        ds = igb.from_arrays(tmp_path / "ds", [[0], [1]], labels=labels, num_nodes=counts)
        with store.edit(ds, "ids") as draft:
            for kind, values in ids.items():
                writer, table = draft.table(kind, 1), pa.table({"mag_id": values})
                writer.write_part(0, table.schema, [table])
                draft.set_table(kind, writer)
        return igb.open(ds.path)

    return make


def column(ds, name, kind="paper"):
    return ds.table(kind)[name].to_pylist()


def contents(ds):
    return {path: path.read_bytes() for path in ds.path.rglob("*") if path.is_file()}


def test_a_download_gets_text_years_and_the_year_split(cli, official, dumps, monkeypatch):
    official(mock := mocks.Mock(), "tiny", "heterogeneous")
    cli("download", "--type", "heterogeneous")
    monkeypatch.setitem(sys.modules, "igb.pipelines.embeddings.encoder", None)  # No model loads.
    assert "'roberta' is already in" in cli("build-embeddings")
    assert "igb attach" in cli("build-embeddings", "--model", "minilm", exit_code=1)

    ids = mock.ids["paper"].tolist()
    records = ({"id": ids[n], "title": f"T{n}", "year": 2000 + n // 30} for n in range(150))
    levels, abstracts = {int(mock.ids["fos"][2]): 1}, {ids[4]: "word"}
    dumps.mag(*records, {"id": 1, "title": "Other"}, abstracts=abstracts, levels=levels)
    result = cli("attach", "--mag", dumps.root / "mag", "--json")
    expected = {"nodes": 200, "matched": 150, "title": 150, "abstract": 1, "year": 150}
    assert result["coverage"]["paper"].items() >= expected.items()
    ds = igb.open()
    assert column(ds, "title") == [f"T{n}" for n in range(150)] + [None] * 50
    assert column(ds, "abstract")[4] == "word"
    assert column(ds, "name", "fos")[1:3] == [None, f"F{mock.ids['fos'][2]}"]
    assert ds.years().tolist() == [2000 + n // 30 for n in range(150)] + [-1] * 50
    assert ds.split("val", "fine", "year").tolist() == list(range(90, 120))
    assert ds.manifest["default_split"] == "random"
    assert np.array_equal(ds.features()[:], mock.x["paper"])
    assert ds.manifest["provenance"]["sources"][1]["name"] == "Microsoft Academic Graph"
    table = ds.table()
    assert "75.0%" in cli("attach", "--mag", dumps.root / "mag")
    assert igb.open().table() == table
    assert not store.verify(igb.open()).problems
    assert "Ready" in cli("download", "--type", "heterogeneous")


def test_mag_comes_first_and_the_others_fill_its_gaps(with_ids, dumps):
    ds = with_ids(paper=[30, None, 10, 20], author=[5])
    dumps.mag({"id": 10, "title": "MAG", "year": 1990}, 20)
    dumps.s2(
        {"id": 1, "mag": 10, "title": "S2", "year": 1991, "authors": [(5, "Another")]},
        {"id": 2, "mag": 20, "title": "Filled"},
        {"id": 30, "title": "No MAG id"},
        abstracts={1: "One", 30: "Not ours", 10: "Nor this"},
    )
    ds = attach(ds, dumps.root / "mag", dumps.root / "s2").dataset
    assert column(ds, "mag_id") == [30, None, 10, 20]
    assert column(ds, "s2_id") == [None, None, 1, 2]
    assert column(ds, "title") == [None, None, "MAG", "Filled"]
    assert column(ds, "abstract") == [None, None, "One", None]
    assert ds.years().tolist() == [-1, -1, 1990, -1]
    assert ds.stored_table("author").columns == ["mag_id"]
    assert "year" not in ds.manifest["splits"]


def test_a_later_source_replaces_values_only_when_asked(with_ids, dumps):
    ds = with_ids(paper=[1, 2, 3])
    dumps.s2(*({"id": n, "mag": n, "title": "S2", "year": 2000} for n in (1, 2)))
    dumps.mag(*({"id": n, "title": "MAG", "year": 2000 + n} for n in (2, 3)))
    attach(ds, s2=dumps.root / "s2")
    assert column(attach(ds, dumps.root / "mag").dataset, "title") == ["S2", "S2", "MAG"]
    ds = attach(ds, dumps.root / "mag", overwrite=True).dataset
    assert column(ds, "title") == ["S2", "MAG", "MAG"]
    assert [ds.split(part, scheme="year").tolist() for part in ("train", "test")] == [[0], [2]]


def test_a_subset_keeps_its_parents_year_split(with_ids, dumps, tmp_path):
    dumps.mag(*({"id": n, "title": "T", "year": 2000 + n} for n in range(1, 21)))
    parent = attach(with_ids(paper=list(range(1, 21))), dumps.root / "mag").dataset
    ds = subset(parent, tmp_path / "subset", papers=12)
    before = [ds.split(part, scheme="year").tolist() for part in ("train", "val", "test")]
    dumps.s2(*({"id": n, "mag": n, "title": "T", "year": 2000 - n} for n in range(1, 21)))
    ds = attach(ds, s2=dumps.root / "s2", overwrite=True).dataset
    assert ds.years().max() < 2000
    assert [ds.split(part, scheme="year").tolist() for part in ("train", "val", "test")] == before


@pytest.mark.parametrize("form", ["s2ag", "s2orc"])
def test_a_record_counts_for_each_mag_id_that_it_lists(with_ids, dumps, form):
    ds, listed = (
        with_ids(paper=[1, 2, 3, 4, 5, 6]),
        {11: "3,1, 2,2", 12: "99,4", 13: "5", 14: "7,8"},
    )
    if form == "s2ag":
        records = ({"id": n, "mag": ids, "title": f"T{n}"} for n, ids in listed.items())
        dumps.s2(*records, abstracts={n: f"A{n}" for n in listed})
    else:
        records = (
            {"paper_id": str(n), "mag_id": ids, "title": f"T{n}", "abstract": f"A{n}"}
            for n, ids in listed.items()
        )
        dumps.jsonl("s2/0.jsonl", records)
    ds = attach(ds, s2=dumps.root / "s2").dataset
    for name, mark in (("title", "T"), ("abstract", "A")):
        assert column(ds, name) == [f"{mark}{n}" for n in (11, 11, 11, 12, 13)] + [None]


def test_the_latest_runs_bad_rows_are_saved(with_ids, dumps):
    ds = with_ids(paper=[1, 2])
    good = json.dumps({"id": "https://openalex.org/W1", "ids": {"mag": 1}, "title": "T"}) + "\n"
    (file := dumps.jsonl("works.jsonl", [])).write_text(good * 3 + "{bad\n" + good)
    result, saved = attach(ds, openalex=file, max_bad_share=0.5), "tables/attach/bad_rows.jsonl"
    entry = json.loads((ds.path / saved).read_text())
    assert (result.bad_rows, entry["line"], entry["row"].strip()) == (1, 4, "{bad")
    file.write_text(good)
    attach(ds, openalex=file)
    assert not (ds.path / saved).exists()


def test_openalex_gives_its_latest_record_and_the_names_of_fields(with_ids, dumps):
    ds = with_ids(paper=[7, 8], fos=[41, 40], author=[9])

    def work(title, date):
        return {
            "id": "https://openalex.org/W7",
            "ids": {"mag": "7"},
            "title": title,
            "updated_date": date,
            "language": "en",
            "abstract_inverted_index": {title: [0]},
            "concepts": [{"id": "https://openalex.org/C40", "display_name": "Optics"}],
            "authorships": [{"author": {"id": "https://openalex.org/A9", "display_name": "X"}}],
        }

    dates = {"Old": "2021-01-01", "New": "2023-01-01", "Older": "2020-01-01"}
    file = dumps.jsonl("works.jsonl", [work(*item) for item in dates.items()])
    result = attach(ds, openalex=file)
    first = result.dataset.table().to_pylist()[0]
    assert first.items() >= {"title": "New", "abstract": "New", "language": "en"}.items()
    assert column(result.dataset, "name", "fos") == [None, "Optics"]
    assert "author" not in result.coverage


@pytest.mark.parametrize("where", ["small tasks", "cluster"])
def test_the_tables_equal_a_builds(tmp_path, with_ids, monkeypatch, where):
    made = synth_dumps(tmp_path / "dumps", papers=400)
    built = build(tmp_path / "built", made.mag, keep_families=True, runner=ThreadRunner())
    rng = np.random.default_rng(0)
    expected = {
        kind: built.table(kind).take(rng.permutation(count)[: count * 3 // 4 + 1])
        for kind, count in built.num_nodes.items()
    }
    ds = with_ids(**{kind: table["mag_id"] for kind, table in expected.items()})
    monkeypatch.setattr(index, "PART_IDS", 100 if where == "small tasks" else index.PART_IDS)
    small = {"sizes": Sizes(chunk_bytes=50_000, bucket_nodes=90, held_bytes=5000)}
    ds = attach(ds, made.mag, **{"workers": 1} if where == "cluster" else small).dataset
    assert ds.table().equals(expected.pop("paper"))
    for kind, table in expected.items():
        assert column(ds, "name", kind) == table["name"].to_pylist()
    assert ds.synthetic


def test_real_records_give_the_known_years(real_data, with_ids):
    folder = real_data / "mag-s2-3000"
    papers = [
        p for p in json.loads((folder / "expected.json").read_text())["papers"] if p["mag_id"]
    ]
    ds = attach(
        with_ids(paper=[p["mag_id"] for p in papers]), folder / "mag", folder / "s2"
    ).dataset
    assert ds.years().tolist() == [paper["year"] for paper in papers]
    assert all(column(ds, "title"))


@pytest.mark.parametrize("fault", ["No record has", "truncated", "are bad"])
def test_bad_sources_change_nothing(with_ids, dumps, fault):
    ds = with_ids(paper=[1, 2])
    dumps.mag({"id": 3 if fault == "No record has" else 1, "title": "T"})
    if fault == "truncated":
        file = dumps.tsv("PaperLanguages.txt.gz", [(n, "en") for n in range(30_000)])
        file.write_bytes(file.read_bytes()[:-20])
    elif fault == "are bad":
        dumps.tsv("PaperAbstractsInvertedIndex.txt", [(1, "{")])
    before = contents(ds)
    with pytest.raises(InputError, match=fault):
        attach(ds, dumps.root / "mag")
    assert contents(ds) == before


def test_a_stopped_job_changes_nothing_and_resumes(with_ids, dumps, monkeypatch):
    ds = with_ids(paper=[1, 2])
    dumps.mag({"id": 2, "title": "T", "year": 2001}, abstracts={2: "word"})
    before = contents(ds)
    with monkeypatch.context() as patch:
        patch.setattr(tables, "write_years", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            attach(ds, dumps.root / "mag")
    assert before.items() <= contents(ds).items()
    monkeypatch.setattr(routing, "route", None)  # No source is read again.
    ds = attach(ds, dumps.root / "mag").dataset
    assert (column(ds, "abstract"), ds.years().tolist()) == ([None, "word"], [-1, 2001])


def test_mistakes_are_named(tmp_path, cli, papers):
    assert "no MAG ids" in cli("attach", papers.path, "--mag", tmp_path, exit_code=1)
    ds = import_official(mocks.Mock(heterogeneous=False).folder(tmp_path), tmp_path / "ds")
    assert "at least one of" in cli("attach", ds.path, exit_code=1)
