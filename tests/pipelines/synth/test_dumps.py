import gzip
import json
from collections import Counter

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier

from igb.errors import DatasetExistsError, InputError
from igb.pipelines.fields import COARSE_FIELDS
from igb.pipelines.runner import ThreadRunner
from igb.pipelines.synth import dumps as module
from igb.pipelines.synth.dumps import synth_dumps
from igb.pipelines.synth.vocabulary import TERMS, TERMS_PER_FIELD

PAPERS = 4000
COLUMNS = {
    "Papers": 26,
    "PaperReferences": 2,
    "PaperAuthorAffiliations": 6,
    "Authors": 9,
    "Affiliations": 14,
    "Journals": 11,
    "ConferenceSeries": 8,
    "FieldsOfStudy": 10,
    "PaperFieldsOfStudy": 3,
    "PaperAbstractsInvertedIndex": 2,
}


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_PART_NODES", 2000)
        patch.setattr(module, "_BATCH_NODES", 1000)
        return synth_dumps(tmp_path_factory.mktemp("dumps"), papers=PAPERS)


@pytest.fixture(scope="module")
def mag(dumps):
    def rows(table):
        data = b"".join(path.read_bytes() for path in dumps.mag.rglob(f"{table}.txt*"))
        return [line.split("\t") for line in data.decode().split("\r\n")[:-1]]

    return {table: rows(table) for table in COLUMNS}


@pytest.fixture(scope="module")
def s2(dumps):
    def records(name):
        data = b"".join(gzip.decompress(path.read_bytes()) for path in dumps.s2.glob(f"{name}/*"))
        return list(map(json.loads, data.splitlines()))

    return {name: records(name) for name in ("papers", "citations", "abstracts")}


@pytest.fixture(scope="module")
def fields(mag):
    ranked = sorted(mag["PaperFieldsOfStudy"], key=lambda row: float(row[2]))
    return {p: COARSE_FIELDS[int(f)] for p, f, _ in ranked if int(f) in COARSE_FIELDS}


def test_every_field_has_its_terms():
    assert len(set(TERMS)) == len(COARSE_FIELDS) * TERMS_PER_FIELD


def test_tables_have_the_native_columns_and_are_marked(dumps, mag):
    assert {table: set(map(len, rows)) for table, rows in mag.items()} == {
        table: {count} for table, count in COLUMNS.items()
    }
    assert all(row[3].startswith("Synthetic author ") for row in mag["Authors"])
    for folder in (dumps.mag, dumps.s2):
        assert "Synthetic" in (folder / "SYNTHETIC.txt").read_text()


@pytest.mark.parametrize(
    ("table", "column", "listed_in"),
    [
        ("Papers", 11, "Journals"),
        ("Papers", 12, "ConferenceSeries"),
        ("PaperReferences", 0, "Papers"),
        ("PaperAuthorAffiliations", 1, "Authors"),
        ("PaperAuthorAffiliations", 2, "Affiliations"),
        ("PaperFieldsOfStudy", 1, "FieldsOfStudy"),
        ("PaperAbstractsInvertedIndex", 0, "Papers"),
    ],
)
def test_ids_lead_to_one_record(mag, table, column, listed_in):
    used, listed = {row[column] for row in mag[table]} - {""}, {row[0] for row in mag[listed_in]}
    assert used
    assert used <= listed
    assert len(listed) == len(mag[listed_in])


def test_the_sources_overlap_and_sometimes_disagree(mag, s2, fields):
    by_id = {row[0]: row for row in mag["Papers"]}
    by_doi = {row[2].lower(): row for row in mag["Papers"] if row[2]}
    seen = Counter()
    for paper in s2["papers"]:
        ids = paper["externalids"]
        if row := by_id.get(ids["MAG"]) or by_doi.get(ids["DOI"]):
            assert (paper["title"], paper["year"]) == (row[5], int(row[7]))
            seen.update(matched=1, by_doi=ids["MAG"] is None)
            if paper["s2fieldsofstudy"] and row[0] in fields:
                seen["conflict"] += (
                    paper["s2fieldsofstudy"][0]["category"] != fields[row[0]].title()
                )
    assert len(by_id) + len(s2["papers"]) - seen["matched"] == PAPERS
    assert seen["matched"] / PAPERS == pytest.approx(0.8, abs=0.03)
    assert 0.02 < seen["by_doi"] / PAPERS < 0.1
    assert 0.02 < seen["conflict"] / PAPERS < 0.1


def test_references_are_skewed_and_homophilous_and_some_dangle(mag, s2, fields):
    assert len(s2["citations"]) / len(s2["papers"]) == pytest.approx(12, rel=0.03)
    assert any(row["citedcorpusid"] is None for row in s2["citations"])
    cited = Counter(row[1] for row in mag["PaperReferences"])
    assert len(cited.keys() - {row[0] for row in mag["Papers"]}) > 0
    assert max(cited.values()) > 12 * 10
    same = [
        fields[a] == fields[b] for a, b in mag["PaperReferences"] if a in fields and b in fields
    ]
    assert sum(same) / len(same) == pytest.approx(0.55, abs=0.04)


def test_inverted_abstracts_spell_the_plain_ones(mag, s2):
    texts = {}
    for paper, cell in mag["PaperAbstractsInvertedIndex"]:
        index = json.loads(cell)
        words = {at: word for word, places in index["InvertedIndex"].items() for at in places}
        texts[paper] = " ".join(words[at] for at in range(index["IndexLength"]))
    assert len(texts) / len(mag["Papers"]) == pytest.approx(0.6, abs=0.03)
    mag_ids = {paper["corpusid"]: paper["externalids"]["MAG"] for paper in s2["papers"]}
    shared = [row for row in s2["abstracts"] if mag_ids[row["corpusid"]]]
    assert len(shared) > 100
    assert all(row["abstract"] == texts[mag_ids[row["corpusid"]]] for row in shared)


def test_text_gives_the_field_away_often_but_not_always(mag, fields):
    titles, y = zip(*((r[5], fields[r[0]]) for r in mag["Papers"] if r[0] in fields), strict=True)
    x = TfidfVectorizer().fit_transform(titles)
    assert 0.6 < RidgeClassifier().fit(x[500:], y[500:]).score(x[:500], y[:500]) < 0.9


@pytest.mark.parametrize("share", [0, 1])
def test_no_paper_or_every_paper_can_have_an_abstract(tmp_path, share):
    made = synth_dumps(tmp_path, papers=10, abstracts=share)
    abstracts = (made.mag / "nlp/PaperAbstractsInvertedIndex.txt.1").read_text().splitlines()
    assert len(abstracts) == share * len((made.mag / "mag/Papers.txt").read_text().splitlines())


@pytest.mark.parametrize("tasks", [1, 14, 22])
def test_the_bytes_survive_a_stop_and_other_threads(
    tmp_path, monkeypatch, contents, stopping, tasks
):
    monkeypatch.setattr(module, "_PART_NODES", 200)
    synth_dumps(tmp_path / "whole", papers=400, runner=ThreadRunner(4))
    with pytest.raises(KeyboardInterrupt):
        synth_dumps(tmp_path / "out", papers=400, runner=stopping(tasks))
    assert not list((tmp_path / "out").glob("[!.]*"))
    synth_dumps(tmp_path / "out", papers=400)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_only_synthetic_dumps_are_replaced_and_only_when_asked(tmp_path, contents):
    made = synth_dumps(tmp_path, papers=20)
    first = contents(tmp_path)
    with pytest.raises(DatasetExistsError, match="--overwrite"):
        synth_dumps(tmp_path, papers=20, seed=1)
    synth_dumps(tmp_path, papers=20, seed=1, overwrite=True)
    assert contents(tmp_path)["mag/mag/Papers.txt"] != first["mag/mag/Papers.txt"]
    (made.mag / "SYNTHETIC.txt").unlink()
    real = contents(tmp_path)
    with pytest.raises(DatasetExistsError, match="not a synthetic dump"):
        synth_dumps(tmp_path, papers=20, overwrite=True)
    assert contents(tmp_path) == real


@pytest.mark.parametrize("share", [-0.1, 60, float("nan")])
def test_a_share_outside_0_to_1_is_refused(tmp_path, share):
    with pytest.raises(InputError, match="from 0 to 1"):
        synth_dumps(tmp_path, papers=20, abstracts=share)
