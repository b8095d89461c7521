"""Titles and abstracts whose words follow the paper's topic, though not always."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa

from igb.pipelines.synth.lines import join, join_runs
from igb.pipelines.synth.population import TOPICS_PER_FIELD, draw_fields
from igb.pipelines.synth.vocabulary import FILLER, TERMS, TERMS_PER_FIELD
from igb.store.schema import Array

WORDS = pa.array(TERMS + FILLER)
# A topic is one or two of its field's terms; the commonest topics are single terms.
_TOPIC_TERMS = np.array(
    [(n, n) for n in range(TERMS_PER_FIELD)] + list(combinations(range(TERMS_PER_FIELD), 2))
)
_PALETTE = 64
_FIELD_WORDS, _TOPIC_WORDS = 28, 6
_POSITION_BITS, _WORD_BITS = 8, 9
_OPENINGS = join('],"', WORDS, '":[')
_INDEX_PIECES = pa.concat_arrays([_OPENINGS, join('"', WORDS, '":['), pa.array([","])])
_POSITIONS = pa.array(map(str, range(1 << _POSITION_BITS)))


def topic_terms(topics: Array) -> Array:
    """Return each topic's two terms, as rows of positions in TERMS. They may be the same."""
    fields, topics = np.divmod(topics, TOPICS_PER_FIELD)
    terms: Array = fields[:, None] * TERMS_PER_FIELD + _TOPIC_TERMS[topics]
    return terms


def palettes(topics: Array, rng: np.random.Generator) -> Array:
    """Return the words that each paper writes with.

    Each borrows some terms from a second field, and about a fifth borrow most of them.
    """
    count = len(topics)
    words = rng.integers(len(TERMS), len(WORDS), (count, _PALETTE), np.uint16)
    terms = rng.integers(TERMS_PER_FIELD, size=(count, _FIELD_WORDS))
    own = terms + (topics // TOPICS_PER_FIELD * TERMS_PER_FIELD)[:, None]
    own[:, :_TOPIC_WORDS] = topic_terms(topics).repeat(_TOPIC_WORDS // 2, axis=1)
    borrowed = terms + (draw_fields(rng.random(count)) * TERMS_PER_FIELD)[:, None]
    borrows = rng.random(own.shape, np.float32) < rng.random((count, 1)) ** 3
    words[:, :_FIELD_WORDS] = np.where(borrows, borrowed, own)
    return words


@dataclass(frozen=True)
class Texts:
    """Up to 32,768 texts of up to 256 words each, as positions in WORDS, end to end."""

    words: Array
    lengths: Array

    @classmethod
    def draw(
        cls, palettes: Array, shortest: int, longest: int, rng: np.random.Generator
    ) -> "Texts":
        lengths = rng.integers(shortest, longest + 1, len(palettes))
        picks = np.arange(0, palettes.size, _PALETTE).repeat(lengths)
        picks += rng.integers(_PALETTE, size=len(picks), dtype=np.uint8)
        return cls(palettes.reshape(-1)[picks], lengths)

    def filter(self, keep: Array) -> "Texts":
        return Texts(self.words[keep.repeat(self.lengths)], self.lengths[keep])

    def plain(self) -> pa.Array:
        return join_runs(WORDS.take(self.words), self.lengths, " ")

    def inverted(self) -> pa.Array:
        """Return MAG's form: JSON that lists each word's positions."""
        starts = self.lengths.cumsum() - self.lengths
        # Sorted by text, then word, then position.
        keys = (np.arange(len(starts)) << _WORD_BITS + _POSITION_BITS) - starts
        keys = keys.repeat(self.lengths) + np.arange(len(self.words))
        keys += self.words.astype(np.int64) << _POSITION_BITS
        keys = np.sort(keys.astype(np.uint32))
        words = keys >> _POSITION_BITS
        before = (words % (1 << _WORD_BITS)).astype(np.uint16)
        before[1:][words[1:] == words[:-1]] = len(_INDEX_PIECES) - 1
        before[starts] += len(WORDS)
        entries = join(_INDEX_PIECES.take(before), _POSITIONS.take(keys.astype(np.uint8)))
        index = join_runs(entries, self.lengths, "")
        return join('{"IndexLength":', self.lengths, ',"InvertedIndex":{', index, "]}}")
