"""Synthetic records as the JSON lines of Semantic Scholar's bulk files."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from igb.pipelines.fields import COARSE_FIELDS
from igb.pipelines.synth.lines import either, join, join_runs
from igb.pipelines.synth.population import NUM_FIELDS, generator
from igb.pipelines.synth.records import Batch, names
from igb.store.schema import Array

_CATEGORIES = pa.array([name.title() for name in COARSE_FIELDS.values()])
_MATCHED_BY_DOI, _WITHOUT_FIELDS, _CONFLICTING, _PREDICTED = 0.08, 0.1, 0.05, 0.3
# Of the abstracts that MAG has too.
_REPEATED_ABSTRACTS = 0.2


def paper_lines(batch: Batch) -> Iterator[tuple[str, pa.Array]]:
    """Yield each dataset's file, and its lines for the batch's papers."""
    rng = generator(batch.corpus.model.seed, "s2", batch.rows.start)
    yield "s2/papers/part-{part}.gz", _papers(batch, rng).filter(batch.in_s2)
    yield "s2/citations/part-{part}.gz", _citations(batch)
    yield "s2/abstracts/part-{part}.gz", _abstracts(batch, rng)


def _quoted(is_known: Array, values: Array | pa.Array) -> pa.Array:
    return either(is_known, join('"', values, '"'), "null")


def _papers(batch: Batch, rng: np.random.Generator) -> pa.Array:
    count, (papers, authors) = len(batch.ids), batch.authorships
    by_doi = batch.has_doi & (rng.random(count) < _MATCHED_BY_DOI)
    author_ids = batch.corpus.source_ids("s2", "author", authors)
    bylines = join('{"authorId":"', author_ids, '","name":"', names("author", authors), '"}')
    venues = either(batch.conferences >= 0, names("conference", batch.conferences))
    return join(
        *('{"corpusid":', batch.s2_ids),
        *(',"externalids":{"MAG":', _quoted(batch.in_mag & ~by_doi, batch.mag_ids)),
        *(',"CorpusId":"', batch.s2_ids),
        *('","DOI":', _quoted(batch.has_doi, batch.dois)),
        *('},"title":"', batch.titles),
        *('","year":', batch.years),
        *(',"venue":"', either(batch.journals >= 0, names("journal", batch.journals), venues)),
        *('","authors":[', join_runs(bylines, np.bincount(papers, minlength=count), ",")),
        *('],"s2fieldsofstudy":', _fields(batch, rng)),
        "}\n",
    )


def _fields(batch: Batch, rng: np.random.Generator) -> pa.Array:
    absent, conflicts, predicted = rng.random((3, len(batch.ids)))
    others = (batch.fields + rng.integers(1, NUM_FIELDS, len(batch.ids))) % NUM_FIELDS
    fields = np.where(batch.in_mag & (conflicts < _CONFLICTING), others, batch.fields)
    source = either(predicted < _PREDICTED, "s2-fos-model", "external")
    listed = join('[{"category":"', _CATEGORIES.take(fields), '","source":"', source, '"}]')
    return either(absent < _WITHOUT_FIELDS, "null", listed)


def _citations(batch: Batch) -> pa.Array:
    """A reference to a paper that Semantic Scholar lacks has a null target."""
    corpus, keep = batch.corpus, batch.in_s2[batch.citations[0]]
    citing, cited = (ends[keep] for ends in batch.citations)
    targets = either(corpus.holds("s2", cited), corpus.source_ids("s2", "paper", cited), "null")
    return join(
        *('{"citingcorpusid":', batch.s2_ids[citing]),
        *(',"citedcorpusid":', targets),
        ',"isinfluential":false}\n',
    )


def _abstracts(batch: Batch, rng: np.random.Generator) -> pa.Array:
    keep = batch.in_s2 & (~batch.in_mag | (rng.random(len(batch.ids)) < _REPEATED_ABSTRACTS))
    abstracts = batch.abstracts.filter(keep[batch.has_abstract]).plain()
    ids = batch.s2_ids[keep & batch.has_abstract]
    return join('{"corpusid":', ids, ',"openaccessinfo":null,"abstract":"', abstracts, '"}\n')
