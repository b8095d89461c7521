"""The random academic graph. Any range of nodes can be drawn alone, in any order."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from igb.errors import InputError
from igb.pipelines.synth.population import (
    FIELD_SHARES,
    TOPIC_PERIOD,
    Permutation,
    Population,
    draw_fields,
    generator,
    uniform,
)
from igb.store.schema import NODE_TYPES, RELATIONS, Array
from igb.store.sizes import SIZES, Size

MIN_PAPERS, MAX_PAPERS = 10, 1_000_000_000
HOMOPHILY = 0.55
# A link that leaves its field lands there again by chance.
_STAY_IN_FIELD = 1 - (1 - HOMOPHILY) / (1 - float(FIELD_SHARES @ FIELD_SHARES))
_STAY_IN_TOPIC = 0.15
_OFFICIAL_PAPERS = [size.nodes["paper"] for size in SIZES.values()]
# For each official size, the skew that gives about its largest citation degree.
_CITATION_SKEWS = (1.68, 2.03, 2.17, 2.15, 2.35)
_SKEWS = {"written_by": 1.6, "affiliated_to": 3, "topic": 3, "published": 2, "venue": 2}
_VENUES = ("published", "venue")
_FIRST_YEAR, _LAST_YEAR, _YEARS_TO_GROW_E_FOLD = 1900, 2021, 14
_SHIFT = 32


def counts_for(papers: int) -> Size:
    """Return the official counts at that many papers, interpolated between the sizes.

    `cites` counts each citation once: half the official rows, which have both directions.
    """
    if not MIN_PAPERS <= papers <= MAX_PAPERS:
        raise InputError(f"--papers must be from {MIN_PAPERS} to {MAX_PAPERS:,}, not {papers:,}.")

    def scaled(by_size: list[int | None]) -> int:
        known = [
            (n, count / n) for n, count in zip(_OFFICIAL_PAPERS, by_size, strict=True) if count
        ]
        per_paper = np.exp(np.interp(np.log(papers), *np.log(known).T))
        return max(round(float(per_paper) * papers), 1)

    sizes = SIZES.values()
    nodes = {kind: scaled([size.nodes[kind] for size in sizes]) for kind in NODE_TYPES}
    edges = {name: scaled([size.edges.get(name) for size in sizes]) for name in RELATIONS}
    return Size(nodes, edges | {"cites": edges["cites"] // 2})


def even_blocks(rows: range, most: int) -> list[range]:
    """Cut rows evenly: a last block of a few old papers might have nothing to cite."""
    count = math.ceil(len(rows) / most)
    return [rows[len(rows) * n // count : len(rows) * (n + 1) // count] for n in range(count)]


class GraphModel:
    """Links favour their own field, and low ranks. A paper's rank is its order of publication."""

    def __init__(self, counts: Size, seed: int) -> None:
        self.counts, self.seed = counts, seed
        self.nodes = {kind: Population(size, seed, kind) for kind, size in counts.nodes.items()}
        self.papers = self.nodes["paper"]
        self._citation_skew = np.interp(
            np.log(self.papers.size), np.log(_OFFICIAL_PAPERS), _CITATION_SKEWS
        )

    def years(self, papers: Array) -> Array:
        """Return the papers' years. Each year has more papers than the one before."""
        ages = -np.log(self.papers.quantiles(*self.papers.locate(papers))) * _YEARS_TO_GROW_E_FOLD
        years: Array = np.maximum(_LAST_YEAR - ages.astype(np.int64), _FIRST_YEAR)
        return years

    def edges(self, relation: str, rows: range) -> tuple[Array, Array]:
        """Return the distinct (sources, targets) of consecutive sources, in order of source.

        Ranges that cover the sources add up to the relation's count exactly.
        """
        ids = np.arange(rows.start, rows.stop)
        if relation in _VENUES:
            return self._venues(relation, ids)
        sources, targets = (self.nodes[kind] for kind in RELATIONS[relation])
        rng = generator(self.seed, relation, rows.start)
        if relation == "cites":
            keys, draw = ids[:0], partial(self._draw_citations, rng)
            total = min(self.counts.edges[relation], sources.size**2 // 10)
        else:
            keys, draw = _first_links(sources, targets, ids), partial(self._draw, relation, rng)
            total = min(self.counts.edges[relation], sources.size * targets.size // 4)
            total = max(total - targets.size, 0)
        share = total * rows.stop // sources.size - total * rows.start // sources.size
        keys = _add_distinct(keys, share, ids, draw, rng)
        return keys >> _SHIFT, keys & (2**_SHIFT - 1)

    def partners(self, relation: str, sources: Array) -> Array:
        """Return one target for each source: the same one wherever that source comes up."""
        chances = (uniform(sources, self.seed, relation, n) for n in range(3))
        return self._choose(relation, sources, *chances)

    def _choose(self, name: str, sources: Array, stay: Array, field: Array, rank: Array) -> Array:
        population, targets = (self.nodes[kind] for kind in RELATIONS[name])
        fields = np.where(stay < _STAY_IN_FIELD, population.locate(sources)[0], draw_fields(field))
        return targets.ids(fields, targets.ranks(fields, rank ** _SKEWS[name]))

    def _draw(self, name: str, rng: np.random.Generator, ids: Array, degrees: Array) -> Array:
        sources = ids.repeat(degrees)
        keys: Array = sources << _SHIFT | self._choose(
            name, sources, *rng.random((3, len(sources)))
        )
        return keys

    def _draw_citations(self, rng: np.random.Generator, ids: Array, degrees: Array) -> Array:
        """Cite older papers only, so that no citation is the mirror image of another."""
        papers, place = self.papers, self.papers.locate(ids)
        sources, own_fields, own_ranks, own_quantiles = (
            values.repeat(degrees) for values in (ids, *place, papers.quantiles(*place))
        )
        stay, field, rank = rng.random((3, len(sources)))
        fields = np.where(stay < _STAY_IN_FIELD, own_fields, draw_fields(field))
        ranks = papers.ranks(fields, own_quantiles * rank**self._citation_skew)
        in_topic = ranks + (own_ranks - ranks) % TOPIC_PERIOD
        ranks = np.where((stay < _STAY_IN_TOPIC) & (in_topic < own_ranks), in_topic, ranks)
        is_older = (papers.quantiles(fields, ranks) < own_quantiles) & (
            papers.field_sizes[fields] > 0
        )
        keys: Array = (sources << _SHIFT | papers.ids(fields, ranks))[is_older]
        return keys

    def _venues(self, relation: str, ids: Array) -> tuple[Array, Array]:
        """A paper has a journal, a conference or neither. Every venue has a paper."""
        slots = Permutation(self.papers.size, self.seed, "venues").forward(ids)
        if relation == "venue":
            slots -= self.counts.edges["published"]
        has_one = (slots >= 0) & (slots < self.counts.edges[relation])
        ids, slots = ids[has_one], slots[has_one]
        is_first = slots < self.counts.nodes[RELATIONS[relation][1]]
        return ids, np.where(is_first, slots, self.partners(relation, ids))


def _first_links(sources: Population, targets: Population, ids: Array) -> Array:
    """Return the links that give every target one source, from the same field."""
    fields, ranks = sources.locate(ids)
    first, stop = (
        at * targets.field_sizes[fields] // sources.field_sizes[fields] for at in (ranks, ranks + 1)
    )
    counts = stop - first
    target_ranks = np.arange(counts.sum()) + (stop - counts.cumsum()).repeat(counts)
    return np.sort(ids.repeat(counts) << _SHIFT | targets.ids(fields.repeat(counts), target_ranks))


def _add_distinct(
    keys: Array,
    wanted: int,
    ids: Array,
    draw: Callable[[Array, Array], Array],
    rng: np.random.Generator,
) -> Array:
    """Add exactly `wanted` new links to sorted `keys`, drawing again for those that repeat."""
    weights = rng.lognormal(sigma=0.8, size=len(ids))
    while wanted:
        drawn = np.sort(draw(ids, rng.multinomial(wanted * 21 // 20 + 32, weights / weights.sum())))
        is_new = np.diff(drawn, prepend=-1) != 0
        if len(keys):
            is_new &= keys.take(keys.searchsorted(drawn), mode="clip") != drawn
        new = drawn[is_new]
        new = np.delete(new, rng.choice(len(new), max(len(new) - wanted, 0), replace=False))
        keys, wanted = np.sort(np.concatenate([keys, new]), kind="stable"), wanted - len(new)
    return keys
