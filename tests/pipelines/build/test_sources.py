"""Sources as people have them."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import igb
from igb.errors import DatasetNotFoundError, InputError
from igb.pipelines.build.formats import lines
from igb.pipelines.build.job import Sizes

COLUMNS_2018 = (
    "PaperId Rank Doi DocType PaperTitle OriginalTitle BookTitle Year Date Publisher JournalId "
    "ConferenceSeriesId ConferenceInstanceId Volume Issue FirstPage LastPage ReferenceCount "
    "CitationCount EstimatedCitation CreatedDate"
)
# Each release's new columns, and the column that they follow.
CHANGES = [
    ("", "Rank"),
    ("OriginalVenue", "EstimatedCitation"),
    ("FamilyId", "OriginalVenue"),
    ("OnlineDate", "Date"),
    ("FamilyRank", "FamilyId"),
    ("DocSubTypes", "FamilyRank"),
    ("Genre IsParatext", "DocType"),
]


@pytest.mark.parametrize("release", range(len(CHANGES)))
def test_every_layout_of_mag_papers(dumps, release):
    columns = COLUMNS_2018.split()
    for new, after in CHANGES[: release + 1]:
        columns[columns.index(after) + 1 : 0] = new.split()
    paper = {"Doi": "10.1/X", "OriginalTitle": "T", "Year": 1999, "JournalId": 5}
    papers = [paper | {"PaperId": n, "ConferenceSeriesId": 6, "FamilyId": 1} for n in (1, 2)]
    rows = [[paper.get(column, 77) for column in columns] for paper in papers]
    dumps.tsv("2021/mag/Papers.txt", [columns] * ("Genre" in columns) + rows)
    built = dumps.build()
    assert built.keys() == ([1] if "FamilyId" in columns else [1, 2])
    assert [built.column(name)[0] for name in ("doi", "title", "year")] == ["10.1/x", "T", 1999]
    assert (built.keys("journal"), built.keys("conference")) == ([5], [6])


def test_text_quirks_split_and_packed_files(dumps):
    titles = ['"Open quote', "back\\slash\\", "NA", "null", "a\0b\rc", "Çé 数 😀", "bad BYTE"]
    dumps.mag(*({"id": n, "title": title} for n, title in enumerate(titles, 1)))
    papers = dumps.root / "mag" / "Papers.txt"
    text = b"\xef\xbb\xbf" + papers.read_bytes().replace(b"BYTE", b"\xff").replace(b"\n", b"\n\r\n")
    papers.unlink()
    dumps.write("mag/papers.TXT.gz", text)
    dumps.write("mag/samples/Papers.txt", "not this one")
    dumps.write("mag/PaperAuthorAffiliations.txt", "1\t5\t\t1\tno line feed")
    for part, suffix in enumerate((".1", "2", ".3.gz"), 1):
        index = {"IndexLength": 4, "InvertedIndex": {"b": [3, 0], "IndexLength": [1]}}
        dumps.tsv(f"PaperAbstractsInvertedIndex.txt{suffix}", [(part, json.dumps(index))])
    built = dumps.build()
    assert built.column("title") == [*titles[:4], "abc", titles[5], "bad \ufffd"]
    assert built.column("abstract") == ["b IndexLength b"] * 3 + [None] * 4
    assert built.edges("written_by") == {(1, 5)}


def test_s2_ids_as_strings_or_numbers_and_null_targets(dumps):
    big = 2**53 + 1
    pairs = [(str(big), "2"), (2, big), (2, None), (2, big + 1)]
    dumps.s2({"id": big}, {"id": "2"}, citations=pairs)
    built = dumps.build()
    assert built.edges() == {(f"s{big}", "s2"), ("s2", f"s{big}")}
    assert [built.report["citations"][n] for n in ("no_target", "unknown_target")] == [1, 1]


def test_open_corpus_cites_by_sha(dumps):
    first, second = "f" * 40, "0123456789abcdef" + "0" * 24
    record = {"title": "T", "paperAbstract": "", "magId": "", "doi": ""}
    authors = [{"name": "No id", "ids": []}, {"name": "Two", "ids": ["7", "8"]}]
    papers = [{"id": first, "outCitations": [second], "authors": authors}, {"id": second}]
    dumps.jsonl("s2/s2-corpus-000.gz", [record | paper for paper in papers])
    built, keys = dumps.build(), (f"s{2**63 - 1}", f"s{0x0123456789ABCDEF // 2}")
    assert (built.edges(), built.edges("written_by")) == ({keys}, {(keys[0], "s7")})


def work(number, cites=(), authors=(), **more):
    url = "https://openalex.org/"
    return {
        "id": f"{url}W{number}",
        "referenced_works": [f"{url}W{other}" for other in cites],
        "authorships": [
            {"author": {"id": a and f"{url}A{a}", "display_name": f"A{a}"}, "institutions": []}
            for a in authors
        ],
        **more,
    }


def test_openalex_stale_merged_and_deleted_works(dumps):
    old, new = ({"updated_date": f"2023-0{n}-01T00:00:00", "title": f"v{n}"} for n in (1, 2))
    dumps.jsonl("openalex/data/works/updated_date=2/part_000.gz", [work(1, [3, 5], [8], **new)])
    stale = [work(1, [2], [6], **old), work(2, [4], [9]), work(3, [1]), work(5), work(6), work(7)]
    dumps.jsonl("openalex/data/works/updated_date=1/part_000.gz", stale)
    dumps.jsonl("openalex/data/authors/updated_date=1/part_000.gz", [{"id": "A1"}])
    header = "merge_date,id,merge_into_id\n"
    dumps.write("openalex/data/merged_ids/works/1.csv.gz", f"{header}d,W3,W4\nd,W4,W6\nd,W7,W99\n")
    dumps.write("openalex/data/merged_ids/authors/1.csv.gz", f"{header}d,A9,A8\n")
    dumps.write("openalex/data/works/deleted_ids.csv", f"work_id,deleted_date\n{work(5)['id']},d\n")
    built = dumps.build()
    assert built.values("title") == {"o1": "v2", "o2": None, "o6": None, "o7": None}
    assert built.edges() == {("o1", "o6"), ("o2", "o6")}
    assert built.edges("written_by") == {("o1", "o8"), ("o2", "o8")}


@pytest.mark.parametrize("stale", [[], [work(3, ids={"mag": "3"})]])
def test_a_work_matches_by_the_mag_id_of_one_merged_into_it(dumps, stale):
    dumps.mag(2, 3)
    dumps.jsonl("openalex/works/0.gz", [*stale, work(4200000000), work(4200000001)])
    merges = "merge_date,id,merge_into_id\nd,W3,W4200000000\nd,W4,W4200000001\n"
    dumps.write("openalex/merged_ids/works/1.csv", merges)
    assert dumps.build().values("openalex_id") == {
        2: None,
        3: 4200000000,
        "o4200000001": 4200000001,
    }
    dumps.s2({"id": 14, "mag": 4})
    assert dumps.build().values("openalex_id") == {2: None, 3: 4200000000, 4: 4200000001}


@pytest.mark.parametrize("dates", [("2022-01-01T09:00:00.5Z", "2022-01-01T10:00:00Z"), (None,) * 2])
def test_duplicate_s2_records_do_not_mix(dumps, dates):
    def record(paper, title, year, field, author, updated):
        return {
            "corpusid": paper,
            "title": title,
            "year": year,
            "s2fieldsofstudy": [{"category": field, "source": "external"}],
            "authors": [{"authorId": author, "name": "A"}],
            "updated": updated,
        }

    old, new = ("old", 1990, "Art", 5), ("new", 2020, "Physics", 6)
    records = [record(1, *old, dates[0]), record(1, *new, dates[1])]
    records += [record(2, None, *old[1:], None), record(2, *new, None)]
    found = []
    for order in (records, records[::-1]):
        dumps.jsonl("s2/papers/0.jsonl", order)
        built = dumps.build(sizes=Sizes(chunk_bytes=400))
        columns = built.values("title"), built.values("year"), built.classes()
        for paper in ("s1", "s2"):
            (author,) = (int(a[1:]) for p, a in built.edges("written_by") if p == paper)
            found.append((*(column[paper] for column in columns), author))
    assert found[:2] == found[2:]
    assert found[0] in ([new] if dates[0] else [old, new])
    assert found[1] == new


def test_openalex_json_and_parquet_agree(dumps):
    concepts = [
        {"id": f"https://openalex.org/C{dumps.field[name]}", "level": 0, "score": score}
        for name, score in (("Art", "0.25"), ("Physics", "0.5"))
    ]
    venue = {"source": {"id": "https://openalex.org/S4", "display_name": "V", "type": "conference"}}
    wrapped = json.dumps({"IndexLength": 2, "InvertedIndex": {'"b"': [1], "é": [0]}})
    works = [
        work(1, [2], [7, None, 9999999999], concepts=concepts, primary_location=venue),
        work(2, ids={"mag": "22"}, abstract_inverted_index=wrapped, language="de"),
        work(3, abstract_inverted_index=wrapped[:-9], publication_year=2020),
    ]
    works[0]["authorships"][0]["institutions"] = [{"id": "https://openalex.org/I3"}, {"id": None}]
    file = dumps.jsonl("openalex/works.jsonl", works)
    built = dumps.build()
    assert built.values("abstract") == {"o1": None, 22: 'é "b"', "o3": None}
    assert [built.report["abstracts"][n] for n in ("rows", "empty", "unreadable")] == [3, 1, 1]
    assert built.classes()["o1"] == "Physics"
    edges = [built.edges(name) for name in ("cites", "written_by", "affiliated_to", "venue")]
    assert edges == [{("o1", 22)}, {("o1", "o7")}, {("o7", "o3")}, {("o1", "o4")}]

    file.unlink()
    table = pa.Table.from_struct_array(pa.array(works)).drop_columns("ids")
    ids = pa.array([None, [("doi", "x"), ("mag", "22")], []], pa.map_(pa.string(), pa.string()))
    pq.write_table(table.append_column("ids", ids), file.with_suffix(".parquet"))
    again = dumps.build()
    assert again.contents() == built.contents()
    assert again.report["abstracts"] == built.report["abstracts"]


def test_bad_rows_are_saved_with_file_and_line(dumps):
    references = [(1, 2)] * 400
    references[6], references[250], references[399] = (1,), ("x", 2), (1, 2**63)
    dumps.mag(1, 2, references=references)
    dumps.s2({"id": 1})
    good = '{"citingcorpusid": 1, "citedcorpusid": null}\n'
    dumps.write("s2/citations/0.jsonl", good * 50 + "\n" + good[:-9] + "\n" + good * 50)
    built = dumps.build(sizes=Sizes(chunk_bytes=700))
    saved = map(json.loads, (built.ds.path / "tables/bad_rows.jsonl").read_text().splitlines())
    assert [(row["file"], row["line"], row["row"]) for row in saved] == [
        ("PaperReferences.txt", 7, "1"),
        ("PaperReferences.txt", 251, "x\t2"),
        ("PaperReferences.txt", 400, f"1\t{2**63}"),
        ("citations/0.jsonl", 52, good[:-9]),
    ]
    assert built.report["files"]["mag"]["PaperReferences"] == {"rows": 400, "bad": 3}
    with pytest.raises(InputError, match=r"3 of the 400 rows .* line 7 of PaperReferences.txt"):
        dumps.build(max_bad_share=0.005)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("mag/PaperReferences.txt", b"1\t2\r\n" * 999 + b"1", "PaperReferences.txt is truncated"),
        ("mag/PaperReferences.txt", b"1\t2\r\n" * 99 + b"2\t1", "References.txt is truncated"),
        ("mag/PaperReferences.txt", b"1\t2\r\n2\t1\r", "References.txt is truncated"),
        ("mag/PaperReferences.txt", b"1\t2\n" + bytes(9), "References.txt is trunc.*NUL"),
        ("mag/PaperReferences.txt", b"1\t2\n" + bytes(9000), "References.txt is trunc.*NUL"),
        ("mag/PaperReferences.txt", b"1\t2\n1" + bytes(520) + b"\t2\n", "txt is trunc.*NUL"),
        ("mag/PaperReferences.txt", bytes(99), "References.txt is trunc.*NUL"),
        ("mag/Journals.txt.gz", b"", "Journals.txt.gz is trunc.*0 bytes"),
        ("mag/Journals.txt.zip", b"PK", "Journals.txt.zip seems to hold Journals"),
        ("s2/shard", gzip.compress(b"{}"), "shard is packed with gzip"),
        ("s2/shards.zip", b"PK", "shards.zip is an archive"),
        ("s2/c.gz?Signature=secret", b"", "c.gz is trunc.*0 bytes"),
        ("openalex/works.jsonl", b'{"id": "W1"}\n' + bytes(600), "works.jsonl is trunc.*NUL"),
        ("openalex/part_000.gz", b"", "part_000.gz is trunc.*0 bytes"),
        ("mag/PaperReferences.txt", b"1,2\n", "unknown layout: its rows have 1 tab"),
        ("mag/PaperReferences.txt", b"PaperId\tOther\n", "lacks PaperReferenceId"),
        ("mag/Journals.txt.gz", gzip.compress(b"1\t2\n" * 9)[:-9], "Journals.txt.gz is truncated"),
        ("mag/older/Papers.txt", b"", "Give one release"),
        ("mag/PaperReferences.txt", b"1\t2\n" * 300 + b"3" * 1200, "a line of over"),
        ("s2/papers/0.json", b'[\n{\n"corpusid": 1\n}\n]', "unknown layout"),
        ("s2/README.txt", b"", "No file holds Semantic Scholar papers"),
        ("openalex/works.parquet", b"PAR1", "is truncated or is not Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_input_is_named_and_leaves_no_dataset(dumps, monkeypatch, name, data, message):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 800)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 256)
    dumps.mag(1, 2)
    dumps.write(name, b"").write_bytes(data)
    with pytest.raises(InputError, match=message):
        dumps.build(dumps.root / "out")
    with pytest.raises(DatasetNotFoundError):
        igb.open(dumps.root / "out")


def test_links_are_followed(dumps, make_dumps):
    elsewhere = make_dumps()
    elsewhere.mag(1, 2, references=[(1, 2)])
    (dumps.root / "mag").mkdir()
    (dumps.root / "mag" / "tables").symlink_to(elsewhere.root / "mag")
    assert dumps.build().edges() == {(1, 2)}


def test_sources_on_s3(dumps, monkeypatch):
    s3fs, server = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    s3 = server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    s3.start()
    try:
        monkeypatch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*s3.get_host_and_port()))
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "test")
        dumps.mag(1, 2, references=[(1, 2)] * 100)
        dumps.s2({"id": 3, "mag": 1}, {"id": 4}, citations=[(4, 3)])
        bucket = s3fs.S3FileSystem(skip_instance_cache=True)
        bucket.mkdir("dumps")
        bucket.put(f"{dumps.root}/", "dumps", recursive=True)
        built = dumps.build(mag="s3://dumps/mag", s2="s3://dumps/s2/", sizes=Sizes(chunk_bytes=200))
    finally:
        s3.stop()
    assert built.contents() == dumps.build().contents()
