"""Synthetic records as the lines of MAG's tables, in the layout of 2021."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igb.pipelines.fields import COARSE_FIELDS
from igb.pipelines.synth.lines import either, join, tsv
from igb.pipelines.synth.population import NUM_FIELDS, generator, uniform
from igb.pipelines.synth.prose import WORDS, topic_terms
from igb.pipelines.synth.records import Batch, Corpus, names
from igb.pipelines.synth.vocabulary import TERMS, TERMS_PER_FIELD
from igb.store.schema import Array

ABSTRACTS = "mag/nlp/PaperAbstractsInvertedIndex.txt.{part}"
_FIELDS = "mag/advanced/FieldsOfStudy.txt"
_COARSE_IDS = np.array(list(COARSE_FIELDS))
_FIRST_TERM_ID = 1000
_RANK, _CREATED = "20000", "2021-01-01"
_COUNTS = ("1", "1", "0")  # Papers, families and citations; nothing here keeps them true.
_SCORES = pa.array([f"{n / 100:.2f}" for n in range(100)])
_WITHOUT_FIELDS, _WITH_SECOND_FIELD, _AFFILIATED, _DANGLING = 0.04, 0.15, 0.7, 0.1
# The file of each node type, and its columns between the names and the date.
_ENTITIES = {
    "author": ("mag/mag/Authors.txt", ("", *_COUNTS)),
    "institute": ("mag/mag/Affiliations.txt", ("", "", "", *_COUNTS, "", "", "")),
    "journal": ("mag/mag/Journals.txt", ("", "", "", *_COUNTS)),
    "conference": ("mag/mag/ConferenceSeries.txt", _COUNTS),
    "fos": (_FIELDS, ("", "2", *_COUNTS)),
}


def paper_lines(batch: Batch) -> Iterator[tuple[str, pa.Array]]:
    """Yield each table's file, and its lines for the batch's papers."""
    rng = generator(batch.corpus.model.seed, "mag", batch.rows.start)
    yield "mag/mag/Papers.txt", _papers(batch).filter(batch.in_mag)
    yield "mag/mag/PaperReferences.txt", _references(batch, rng)
    yield "mag/mag/PaperAuthorAffiliations.txt", _authorships(batch)
    yield "mag/advanced/PaperFieldsOfStudy.txt", _paper_fields(batch, rng)
    abstracts = batch.abstracts.filter(batch.in_mag[batch.has_abstract])
    yield ABSTRACTS, tsv(batch.mag_ids[batch.in_mag & batch.has_abstract], abstracts.inverted())


def entity_lines(corpus: Corpus, kind: str, rows: range) -> Iterator[tuple[str, pa.Array]]:
    """Yield the file of a node type other than papers, and its lines for consecutive nodes."""
    (file, columns), ids = _ENTITIES[kind], np.arange(rows.start, rows.stop)
    if kind == "fos" and not rows.start:
        terms = np.arange(len(TERMS)) + _FIRST_TERM_ID
        yield file, _entities(_COARSE_IDS, pa.array(COARSE_FIELDS.values()), "", "0", *_COUNTS)
        yield file, _entities(terms, pc.ascii_capitalize(pa.array(TERMS)), "", "1", *_COUNTS)
    shown = _concept_names(corpus, ids) if kind == "fos" else names(kind, ids)
    yield file, _entities(corpus.source_ids("mag", kind, ids), shown, *columns)


def _entities(ids: Array, shown: pa.Array, *columns: str) -> pa.Array:
    return tsv(ids, _RANK, pc.ascii_lower(shown), shown, "\t".join([*columns, _CREATED]))


def _concept_names(corpus: Corpus, ids: Array) -> pa.Array:
    fields, ranks = corpus.model.nodes["fos"].locate(ids)
    terms = (fields * TERMS_PER_FIELD + n % TERMS_PER_FIELD for n in divmod(ranks, TERMS_PER_FIELD))
    return pc.ascii_capitalize(join(*map(WORDS.take, terms), separator=" "))


def _papers(batch: Batch) -> pa.Array:
    journal, conference = (
        either(venues >= 0, batch.corpus.source_ids("mag", kind, venues))
        for kind, venues in (("journal", batch.journals), ("conference", batch.conferences))
    )
    return tsv(
        batch.mag_ids,
        _RANK,
        either(batch.has_doi, pc.ascii_upper(batch.dois)),
        either(batch.journals >= 0, "Journal", either(batch.conferences >= 0, "Conference")),
        pc.ascii_lower(batch.titles),
        batch.titles,
        "",
        batch.years,
        join(batch.years, "-01-01"),
        *[""] * 2,
        journal,
        conference,
        *[""] * 5,
        np.bincount(batch.citations[0], minlength=len(batch.ids)),
        *["0"] * 2,
        *[""] * 4,
        _CREATED,
    )


def _references(batch: Batch, rng: np.random.Generator) -> pa.Array:
    """A few references lead to papers that MAG lacks, under ids that no record has."""
    citing, cited = batch.citations
    dangles = rng.random(len(cited)) < _DANGLING
    keep = batch.in_mag[citing] & (batch.corpus.holds("mag", cited) | dangles)
    return tsv(batch.mag_ids[citing[keep]], batch.corpus.source_ids("mag", "paper", cited[keep]))


def _authorships(batch: Batch) -> pa.Array:
    corpus, keep = batch.corpus, batch.in_mag[batch.authorships[0]]
    papers, authors = (ends[keep] for ends in batch.authorships)
    institutes = corpus.model.partners("affiliated_to", authors)
    is_affiliated = uniform(authors, corpus.model.seed, "affiliated") < _AFFILIATED
    return tsv(
        batch.mag_ids[papers],
        corpus.source_ids("mag", "author", authors),
        either(is_affiliated, corpus.source_ids("mag", "institute", institutes)),
        np.arange(len(papers)) - papers.searchsorted(papers) + 1,
        names("author", authors),
        either(is_affiliated, names("institute", institutes)),
    )


def _paper_fields(batch: Batch, rng: np.random.Generator) -> pa.Array:
    """A paper's own field scores highest at level 0. Its topic's terms are its level-1 fields."""
    count, everyone = len(batch.ids), np.arange(len(batch.ids))
    listed = batch.in_mag & (rng.random(count) >= _WITHOUT_FIELDS)
    second = (batch.fields + rng.integers(1, NUM_FIELDS, count)) % NUM_FIELDS
    has_second = rng.random(count) < _WITH_SECOND_FIELD
    terms = topic_terms(batch.topics) + _FIRST_TERM_ID
    has_two = terms[:, 0] != terms[:, 1]
    tagged, concepts = batch.links("topic")
    groups = [
        (everyone, _COARSE_IDS[batch.fields]),
        (everyone[has_second], _COARSE_IDS[second[has_second]]),
        (everyone, terms[:, 0]),
        (everyone[has_two], terms[has_two, 1]),
        (tagged, batch.corpus.source_ids("mag", "fos", concepts)),
    ]
    papers, fields = map(np.concatenate, zip(*groups, strict=True))
    scores = rng.integers(10, 50, len(papers))
    scores[:count] += 40
    keep = np.flatnonzero(listed[papers])
    keep = keep[papers[keep].argsort(kind="stable")]
    return tsv(batch.mag_ids[papers[keep]], fields[keep], _SCORES.take(scores[keep]))
