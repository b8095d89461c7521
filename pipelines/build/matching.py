"""Decide which records are one paper, and number the papers.

One task does this, from a few numbers for each record. Papers are numbered source by source, in
the order of their ids, so the result does not depend on how records are spread over files.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from igb.pipelines.build.buckets import numbers, winners
from igb.pipelines.build.duplicates import fullest
from igb.pipelines.build.job import Job, how_many
from igb.pipelines.build.keys import ABSENT, KeyMap, save, text_keys
from igb.pipelines.build.reading import Piece, of_kind, redirects_file, rows_of
from igb.pipelines.sorting import distinct
from igb.store.schema import Array

# The task's peak, with room to spare.
BYTES_PER_RECORD = 128
_LONGEST_CHAIN_BITS = 8


@dataclass(frozen=True)
class _Works:
    """A source's distinct ids, ascending, with what each says of itself."""

    ids: Array
    mag_ids: Array
    families: Array
    dois: Array
    # Works that have further MAG ids, their own or those of works merged into them, and the ids.
    claimants: Array
    claims: Array


@dataclass
class _Papers:
    """The papers so far. Each list has keys and their papers for every source."""

    main_mag_ids: Array = field(default_factory=lambda: np.empty(0, np.int64))
    mag_ids: list[tuple[Array, Array]] = field(default_factory=list)
    dois: list[tuple[Array, Array]] = field(default_factory=list)


def match(job: Job, pieces: Sequence[Piece], keep_families: bool, asked: Sequence[int]) -> int:
    """Save the place of every record and of every id, and return the number of papers.

    The papers of the `asked` MAG ids, whichever source gave those, are saved in `asked_file`.
    """
    papers = _Papers()
    with job.tally("match") as counts:
        for source in job.sources:
            tally: Counter[str] = Counter()
            moved, into = _redirects(job, pieces, source, "paper")
            own = of_kind(pieces, "papers", source)
            works, of_record, lengths = _works(job, own, moved, into, tally)
            places = _place(works, papers, keep_families, tally)
            for piece, rows in zip(own, np.split(of_record, np.cumsum(lengths)), strict=False):
                save(piece.places_file(job), _at(places, rows))
            by_id = [(works.ids, places)]
            if len(moved):
                held = KeyMap.of(works.ids, places)
                is_alias = (held[moved] < 0) & (held[into] >= 0)
                by_id.append((moved[is_alias], held[into[is_alias]] | 1))
            _map(by_id).save(job.folder / "places" / source)
            counts.update({f"papers/{source}/{outcome}": n for outcome, n in tally.items()})
    wanted = np.array(asked, np.int64)
    blocks = papers.mag_ids if len(wanted) else []
    found = [(ids[hit], nodes[hit]) for ids, nodes in blocks for hit in [_among(ids, wanted)]]
    save(asked_file(job), _map(found)[wanted])
    return len(papers.main_mag_ids)


def asked_file(job: Job) -> Path:
    """The paper of each MAG id that `match` was asked for, or a negative number."""
    return job.folder / "asked"


def save_redirects(job: Job, pieces: Sequence[Piece], source: str, node_type: str) -> None:
    """Save the map from merged ids of a node type other than papers."""
    KeyMap.of(*_redirects(job, pieces, source, node_type)).save(
        redirects_file(job, source, node_type)
    )


def _redirects(
    job: Job, pieces: Sequence[Piece], source: str, node_type: str
) -> tuple[Array, Array]:
    """Return merged or deleted ids, and the last id of the chain that each begins, or ABSENT."""
    kind, empty = f"{node_type}_redirects", np.empty(0, np.int64)
    tables = [rows for p in of_kind(pieces, kind, source) for rows in rows_of(job, p, kind)]
    ids, into = (np.concatenate([empty, *(numbers(t, c) for t in tables)]) for c in ("id", "into"))
    moved = distinct(ids.copy())
    positions, ends = KeyMap.of(moved), np.full(len(moved), np.iinfo(np.int64).max)
    np.minimum.at(ends, positions[ids], into)
    for _ in range(_LONGEST_CHAIN_BITS):
        if not (onward := (following := positions[ends]) >= 0).any():
            break
        ends[onward] = ends[following[onward]]
    return moved, ends


def _works(
    job: Job, pieces: Sequence[Piece], moved: Array, into: Array, tally: Counter[str]
) -> tuple[_Works, Array, list[int]]:
    """Return the works, each record's work (ABSENT if dropped), and the records in each piece."""
    blocks: dict[str, list[Array]] = {n: [] for n in ("id", "updated", "mag_id", "family", "doi")}
    lengths = []
    for piece in pieces:
        lengths.append(0)
        for table in rows_of(job, piece, "papers"):
            lengths[-1] += len(table)
            for name in ("id", "updated", "mag_id", "family"):
                blocks[name].append(numbers(table, name).copy())
            is_alone = len(job.sources) == 1
            blocks["doi"].append(
                np.full(len(table), ABSENT) if is_alone else text_keys(table["doi"])
            )

    def column(name: str) -> Array:
        return np.concatenate([np.empty(0, np.int64), *blocks.pop(name)])

    records = column("id")
    ids = distinct(records.copy())
    positions = KeyMap.of(ids)
    # A merged work stays if the one that replaces it is not here.
    gone = positions[moved[(into < 0) | ((positions[into] >= 0) & (into != moved))]]
    if (gone >= 0).any():
        ids = np.delete(ids, gone[gone >= 0])
        positions = KeyMap.of(ids)
    works = positions[records]
    heirs = np.where(into != moved, positions[into], ABSENT)
    claimants, claims = [heirs[heirs >= 0]], [moved[heirs >= 0]]
    del positions, records, heirs
    present = np.flatnonzero(works >= 0)
    live = winners(works, present, -column("updated")) if len(present) > len(ids) else present
    if len(live) > len(ids):
        live = fullest(job, pieces, lengths, works, live)
    tally["merged_or_deleted"] = len(works) - len(present)
    tally["duplicates"] = len(present) - len(ids)

    def by_work(name: str) -> Array:
        values, given = np.full(len(ids), ABSENT), column(name)
        rows = live[given[live] >= 0]
        np.maximum.at(values, works[rows], given[rows])
        return values

    of_record = np.full(len(works), ABSENT)
    of_record[live] = works[live]
    for piece, rows in zip(pieces, np.split(of_record, np.cumsum(lengths)), strict=False):
        for table in rows_of(job, piece, "claims") if "claims" in piece.reader.kinds else ():
            claimants.append(rows[numbers(table, "paper")])
            claims.append(np.where(claimants[-1] >= 0, numbers(table, "mag_id"), ABSENT))
    values = [*map(by_work, ("mag_id", "family", "doi")), *map(np.concatenate, (claimants, claims))]
    return _Works(ids, *values), of_record, lengths


def _place(works: _Works, papers: _Papers, keep_families: bool, tally: Counter[str]) -> Array:
    """Match a source's works to the papers so far, add the rest, and return each one's place."""
    rows, known = np.arange(len(works.ids)), len(papers.main_mag_ids)
    leaders = _leaders(works, keep_families)
    is_leader = leaders == rows
    by_id = _map(papers.mag_ids)
    nodes, claimed, claimants = by_id[works.mag_ids], by_id[works.claims], leaders[works.claimants]
    is_known = nodes >= 0
    found = winners(claimants, np.flatnonzero((claimed >= 0) & (nodes[claimants] < 0)), claimed)
    nodes[claimants[found]] = claimed[found]
    by_mag_id = nodes[leaders] >= 0
    del by_id
    if known:
        by_doi = _map(papers.dois)[works.dois]
        is_unique = (by_doi >= 0) & (KeyMap.of(works.dois, leaders)[works.dois] >= 0)
        found = winners(leaders, np.flatnonzero(is_unique & ~by_mag_id), by_doi)
        nodes[leaders[found]] = by_doi[found]
    is_new = is_leader & (nodes < 0)
    tally["versions"] = how_many(~is_leader)
    tally["matched_by_mag_id"] = how_many(is_leader & by_mag_id)
    tally["matched_by_doi"] = how_many(is_leader & ~by_mag_id & ~is_new)
    tally["new"] = how_many(is_new)
    nodes[is_new] = np.arange(known, known + tally["new"])
    nodes = nodes[leaders]

    papers.main_mag_ids = np.concatenate((papers.main_mag_ids, works.mag_ids[is_new]))
    papers.mag_ids.append((np.where(is_known, ABSENT, works.mag_ids), nodes))
    if len(works.claims):  # A later source may know a paper by one of these, unless another has it.
        owned = works.mag_ids[_among(works.mag_ids, works.claims)]
        is_free = (works.claims >= 0) & (claimed == ABSENT) & ~_among(works.claims, owned)
        papers.mag_ids.append((works.claims[is_free], nodes[works.claimants[is_free]]))
    papers.dois.append((works.dois, nodes))
    main = np.flatnonzero(is_leader)
    if known:  # Several may have matched one paper: prefer that of its main version, then any id.
        main = winners(
            nodes, main, 2 - by_mag_id - (papers.main_mag_ids[nodes] == works.mag_ids), rows
        )
    places: Array = 2 * nodes + 1
    places[main] -= 1
    return places


def _leaders(works: _Works, keep_families: bool) -> Array:
    """Return for each work the main one of those that share its family, or else its MAG id."""
    keys = works.mag_ids
    if not keep_families:
        keys = np.where(works.families >= 0, works.families, keys)
    leaders = np.arange(len(keys))
    ordered = np.sort(keys)
    shared = np.flatnonzero(KeyMap.of(ordered[1:][ordered[1:] == ordered[:-1]])[keys] != ABSENT)
    groups = np.unique(keys[shared], return_inverse=True)[1]
    first = winners(groups, np.arange(len(shared)), 1 - (works.mag_ids == keys)[shared], shared)
    of_group = np.empty(len(first), np.int64)
    of_group[groups[first]] = shared[first]
    leaders[shared] = of_group[groups]
    return leaders


def _map(blocks: Sequence[tuple[Array, Array]]) -> KeyMap:
    return KeyMap.gather(sum(how_many(keys >= 0) for keys, _ in blocks), blocks)


def _among(keys: Array, few: Array) -> Array:
    found: Array = KeyMap.of(few)[keys] != ABSENT
    return found


def _at(values: Array, rows: Array) -> Array:
    found = np.full(len(rows), ABSENT)
    found[rows >= 0] = values[rows[rows >= 0]]
    return found
