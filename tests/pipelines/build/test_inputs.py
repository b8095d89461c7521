"""Every file is read, refused or listed."""

import gzip
import json

import pytest

from igb import progress
from igb.errors import InputError
from igb.pipelines.build.files import list_files


def test_s2_shards_under_any_name(dumps):
    dumps.s2({"id": 1}, {"id": 2}, {"id": 3})
    query = "?AWSAccessKeyId=secret&Signature=a%2Fb.c"
    line = '{{"citingcorpusid": {}, "citedcorpusid": {}}}\n'.format
    dumps.write(f"s2/c.gz{query}", gzip.compress((line(1, 2) + line('"x"', 2)).encode()))
    dumps.write(f"s2/tldrs.gz{query}", gzip.compress(b'{"corpusid": 1, "text": "t"}'))
    dumps.write("s2/citations/part.txt", line(2, 3))
    dumps.write("s2/citations/links.txt", "not JSON")
    built = dumps.build(max_bad_share=0.5)
    assert built.edges() == {("s1", "s2"), ("s2", "s3")}
    assert {"citations/links.txt", "tldrs.gz"} < set(built.report["inputs"]["s2"]["passed_over"])
    bad_rows = (built.ds.path / "tables/bad_rows.jsonl").read_text()
    assert json.loads(bad_rows)["file"] == "c.gz"
    assert "secret" not in json.dumps(built.ds.manifest) + repr(list_files(dumps.root / "s2"))


def test_mag_files_and_tables_are_accounted_for(dumps):
    dumps.mag(1, 2, references=[(1, 2)])
    for file in (dumps.root / "mag").iterdir():
        if not file.stat().st_size:
            file.unlink()
    for paper, suffix in ((1, ".txt.1.gz"), (2, ".txt.gz.2")):
        row = f'{paper}\t{{"w": [0]}}\r\n'.encode()
        dumps.write(f"mag/PaperAbstractsInvertedIndex{suffix}", b"").write_bytes(gzip.compress(row))
    others = ["Authors.txt.md5", "PaperReferences.txt.zip", "a/b/1.txt", "a/c/2.txt", "d/3.txt"]
    for name in (*others, "README.md"):
        dumps.write(f"mag/{name}", "x")
    built = dumps.build()
    assert built.column("abstract") == ["w", "w"]
    assert built.report["inputs"]["mag"] == {
        "passed_over": [*others[:2], "a/", "d/3.txt"],
        "absent_tables": [
            *("PaperAuthorAffiliations", "PaperFieldsOfStudy", "PaperUrls or PaperLanguages"),
            *("FieldsOfStudy", "Authors", "Affiliations", "Journals", "ConferenceSeries"),
        ],
    }


@pytest.mark.parametrize(("name", "key"), [("manifest", "entries"), ("manifest.json", "files")])
def test_openalex_manifest(dumps, capsys, monkeypatch, name, key):
    monkeypatch.setattr(progress, "_requested", True)
    parts = [f"works/updated_date={n}/part_000.gz" for n in range(3)]
    size = dumps.jsonl(f"openalex/{parts[0]}", [{"id": "W1"}]).stat().st_size
    dumps.jsonl(f"openalex/{parts[1].removesuffix('.gz')}", [{"id": "W2"}])
    entries = [{"url": f"s3://bucket/{part}", "meta": {"content_length": size}} for part in parts]
    manifest = dumps.write(f"openalex/works/{name}", json.dumps({key: entries}))
    gaps = dumps.build().report["inputs"]["openalex"]
    assert (gaps["listed_parts"], gaps["absent_parts"], gaps["passed_over"]) == (3, 1, [])
    assert "lacks 1 of the 3 parts" in capsys.readouterr().err

    dumps.jsonl(f"openalex/{parts[2]}", [{"id": "W3", "title": "Of another release"}])
    with pytest.raises(InputError, match=f"{parts[2]} has .* bytes, and works/{name} lists {size}"):
        dumps.build()
    manifest.write_text("{")
    with pytest.raises(InputError, match=f"{name} is truncated"):
        dumps.build()


def test_a_dataset_inside_a_source_is_not_read(dumps):
    dumps.jsonl("openalex/works.jsonl.gz", [{"id": "W1"}, {"id": "W2"}])
    report = dumps.build(out := dumps.root / "openalex" / "out").report
    assert dumps.build(out, overwrite=True).report == report
    assert dumps.build().report == report
