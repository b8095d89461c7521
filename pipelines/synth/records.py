"""What MAG and Semantic Scholar each know of a batch of synthetic papers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igb.pipelines.synth.lines import join
from igb.pipelines.synth.model import GraphModel
from igb.pipelines.synth.population import TOPICS_PER_FIELD, generator, stream_seed, uniform
from igb.pipelines.synth.prose import Texts, palettes
from igb.store.schema import Array

_ONLY_IN_ONE = 0.1  # For each source, so 80% of the papers are in both.
_WITH_DOI = 0.8
# Above the ids of the level-0 and level-1 fields.
_FIRST_ID = 1_000_000_000


class Corpus:
    """The graph, with each node's ids and names in the two sources."""

    def __init__(self, model: GraphModel, abstract_share: float) -> None:
        self.model, self.abstract_share = model, abstract_share

    def source_ids(self, source: str, kind: str, ids: Array) -> Array:
        """Return distinct ids in no useful order. As in MAG, many are too large for int32."""
        salt = stream_seed(self.model.seed, source, kind) % 2**32
        scattered: Array = _FIRST_ID + (ids * 2_654_435_761 + salt) % 2**32
        return scattered

    def holds(self, source: str, papers: Array) -> Array:
        """Return whether "mag" or "s2" has each paper."""
        chance = uniform(papers, self.model.seed, "sources")
        return chance >= _ONLY_IN_ONE if source == "mag" else chance < 1 - _ONLY_IN_ONE


def names(kind: str, ids: Array) -> pa.Array:
    """Return names that nobody could take for real ones."""
    return join(f"Synthetic {kind} ", ids)


class Batch:
    """Consecutive papers: all that the two sources must agree on."""

    def __init__(self, corpus: Corpus, rows: range) -> None:
        model, self.corpus, self.rows = corpus.model, corpus, rows
        rng = generator(model.seed, "records", rows.start)
        self.ids = np.arange(rows.start, rows.stop)
        self.topics = model.papers.topics(self.ids)
        self.fields = self.topics // TOPICS_PER_FIELD
        self.years = model.years(self.ids)
        self.mag_ids = corpus.source_ids("mag", "paper", self.ids)
        self.s2_ids = corpus.source_ids("s2", "paper", self.ids)
        self.in_mag, self.in_s2 = corpus.holds("mag", self.ids), corpus.holds("s2", self.ids)
        # 10.5555 is the prefix set aside for examples.
        self.dois = join("10.5555/synthetic.", self.ids)
        self.has_doi = rng.random(len(rows)) < _WITH_DOI
        words = palettes(self.topics, rng)
        self.titles = pc.ascii_capitalize(Texts.draw(words, 6, 14, rng).plain())
        self.has_abstract = rng.random(len(rows)) < corpus.abstract_share
        self.abstracts = Texts.draw(words[self.has_abstract], 40, 160, rng)
        self.citations, self.authorships = self.links("cites"), self.links("written_by")
        self.journals, self.conferences = self._venues("published"), self._venues("venue")

    def links(self, relation: str) -> tuple[Array, Array]:
        """Return a relation's edges, with sources counted from the start of the batch."""
        sources, targets = self.corpus.model.edges(relation, self.rows)
        return sources - self.rows.start, targets

    def _venues(self, relation: str) -> Array:
        venues = np.full(len(self.rows), -1)
        papers, targets = self.links(relation)
        venues[papers] = targets
        return venues
