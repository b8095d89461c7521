import gzip
import itertools
import json

import pytest

from igb.pipelines.build import build
from igb.pipelines.build.job import Sizes
from igb.pipelines.fields import COARSE_FIELDS
from igb.pipelines.runner import ThreadRunner

PAPER_COLUMNS = [
    "id",
    "rank",
    "doi",
    "type",
    "plain_title",
    "title",
    "book",
    "year",
    "date",
    "online_date",
    "publisher",
    "journal",
    "conference",
    "instance",
    "volume",
    "issue",
    "first",
    "last",
    "references",
    "citations",
    "estimate",
    "venue",
    "family",
    "family_rank",
    "subtypes",
    "created",
]


class Dumps:
    """Writes small sources, and builds from those written so far."""

    field = {name: field for field, name in COARSE_FIELDS.items()}  # noqa: RUF012

    def __init__(self, root):
        self.root, self.builds = root, itertools.count()

    def write(self, name, data):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = data.encode() if isinstance(data, str) else data
        path.write_bytes(gzip.compress(data, 1) if name.endswith(".gz") else data)
        return path

    def tsv(self, name, rows):
        cells = (("" if cell is None else str(cell) for cell in row) for row in rows)
        return self.write(f"mag/{name}", "".join("\t".join(row) + "\r\n" for row in cells))

    def jsonl(self, name, records):
        return self.write(name, "".join(json.dumps(record) + "\n" for record in records))

    def mag(self, *papers, references=(), authors=(), scores=(), levels=None, abstracts=None):
        """Papers are ids or dicts; authors are (paper, author, name) and perhaps an institute."""
        papers = (paper if isinstance(paper, dict) else {"id": paper} for paper in papers)
        self.tsv("Papers.txt", (map(paper.get, PAPER_COLUMNS) for paper in papers))
        self.tsv("PaperReferences.txt", references)
        rows = ((p, a, (*at, None)[0], 1, name, "") for p, a, name, *at in authors)
        self.tsv("PaperAuthorAffiliations.txt", rows)
        self.tsv("PaperFieldsOfStudy.txt", ((p, self.field.get(f, f), s) for p, f, s in scores))
        rows = ((f, 0, "", f"F{f}", "", level, 0, 0, 0, "") for f, level in (levels or {}).items())
        self.tsv("FieldsOfStudy.txt", rows)
        rows = (
            (paper, json.dumps({"IndexLength": 1, "InvertedIndex": {word: [0]}}))
            for paper, word in (abstracts or {}).items()
        )
        self.tsv("PaperAbstractsInvertedIndex.txt", rows)

    def s2(self, *papers, citations=(), abstracts=None):
        """Papers have an id, and perhaps mag, doi, title, year, authors and fields."""
        records = (
            {
                "corpusid": paper["id"],
                "externalids": {
                    "MAG": paper.get("mag") and str(paper["mag"]),
                    "DOI": paper.get("doi"),
                },
                "title": paper.get("title"),
                "year": paper.get("year"),
                "authors": [{"authorId": str(a), "name": n} for a, n in paper.get("authors", ())],
                "s2fieldsofstudy": [
                    {"category": c, "source": s} for c, s in paper.get("fields", ())
                ]
                or None,
            }
            for paper in papers
        )
        self.jsonl("s2/papers/0.gz", records)
        rows = ({"citingcorpusid": a, "citedcorpusid": b} for a, b in citations)
        self.jsonl("s2/citations/0.jsonl", rows)
        rows = ({"corpusid": paper, "abstract": text} for paper, text in (abstracts or {}).items())
        self.jsonl("s2/abstracts/0.gz", rows)

    def build(self, out=None, **options):
        folders = (self.root / name for name in ("mag", "s2", "openalex"))
        sources = {folder.name: folder for folder in folders if folder.exists()}
        out = out or self.root / f"ds-{next(self.builds)}"
        return Built(build(out, **({"runner": ThreadRunner(1)} | sources | options)))


class Built:
    """A dataset, keyed by source ids."""

    def __init__(self, ds):
        self.ds, self.report = ds, ds.manifest["provenance"]["report"]

    def column(self, name, node_type="paper"):
        return self.ds.table(node_type)[name].to_pylist()

    def keys(self, node_type="paper"):
        """A node's MAG id, or else "s" or "o" and its id in another source."""
        return [
            row["mag_id"]
            or (f"o{row['openalex_id']}" if row["openalex_id"] else f"s{row['s2_id']}")
            for row in self.ds.table(node_type).to_pylist()
        ]

    def values(self, name, node_type="paper"):
        return dict(zip(self.keys(node_type), self.column(name, node_type), strict=True))

    def edges(self, relation="cites"):
        if relation not in self.ds.num_edges:
            return set()
        head, _, tail = self.ds.adjacency(relation).edge_type
        heads, tails = self.keys(head), self.keys(tail)
        return {(heads[a], tails[b]) for a, b in self.ds.edges(relation).T}

    def classes(self, task="coarse"):
        names = [*self.ds.class_names(task), None]
        return dict(zip(self.keys(), (names[n] for n in self.ds.labels(task)), strict=True))

    def contents(self):
        """The bytes of every array, and the rows of every table."""
        arrays = (path for path in (self.ds.path / "graph.zarr").glob("*/**/*") if path.is_file())
        files = {path.relative_to(self.ds.path): path.read_bytes() for path in arrays}
        return files, {kind: self.ds.table(kind).to_pylist() for kind in self.ds.num_nodes}


@pytest.fixture
def dumps(tmp_path):
    return Dumps(tmp_path)


@pytest.fixture(scope="session")
def make_dumps(tmp_path_factory):
    return lambda: Dumps(tmp_path_factory.mktemp("dumps"))


@pytest.fixture(scope="session")
def keyed():
    return Built


@pytest.fixture(scope="session")
def synthetic(make_dumps):
    """Synthetic dumps, and the dataset that one thread builds from them."""
    from igb.pipelines.synth.dumps import synth_dumps

    dumps = make_dumps()
    synth_dumps(dumps.root, papers=1500)
    return dumps, dumps.build()


@pytest.fixture(scope="session")
def small_tasks():
    return Sizes(chunk_bytes=100_000, bucket_nodes=400, held_bytes=30_000)
