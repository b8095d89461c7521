"""The stages of a build. Each leaves its results in scratch files, so a killed build resumes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from igb.errors import IGBError, InputError
from igb.pipelines.build import (
    authors,
    bad_rows,
    citations,
    fields,
    labels,
    links,
    matching,
    nodes,
    papers,
    reading,
    report,
    rulings,
)
from igb.pipelines.build.checkpoints import Checkpoints
from igb.pipelines.build.job import Job, run_all
from igb.pipelines.build.reading import Piece, of_kind
from igb.pipelines.runner import Runner
from igb.store import Draft
from igb.store.manifest import TABLES
from igb.store.schema import NODE_TYPES, RELATIONS
from igb.store.table import StoredTable


@dataclass(frozen=True)
class Options:
    """What decides the dataset, besides the files."""

    seed: int = 0
    keep_families: bool = False
    label_topics: bool = False
    max_bad_share: float = 0.01


def run(
    job: Job,
    pieces: Sequence[Piece],
    options: Options,
    ruled: rulings.Rulings,
    memory: int | None,
    checkpoints: Checkpoints,
    runner: Runner,
) -> None:
    """Fill the draft, passing over the stages that an earlier run finished."""
    draft = checkpoints.draft

    def stage(name: str, *spent: str, reads: Sequence[str] = ()) -> Iterator[None]:
        """The rows of the kinds that it `reads` are checked even if an earlier run read them."""
        yield from checkpoints.stage(name, *spent)
        draft.keep()
        if reads:
            unstaged = [p for kind in reads for p in of_kind(pieces, kind) if not p.is_staged]
            bad_rows.check_share(job, unstaged, options.max_bad_share)
            report.check(job.counts(), *reads)

    staged = sorted((p for p in pieces if p.is_staged), key=lambda piece: -piece.chunk.size)
    for _ in stage("records"):
        runner.map("Reading records", partial(_stage_piece, job), staged)
    bad_rows.check_share(job, staged, options.max_bad_share)
    for _ in stage("matches"):
        draft.set_nodes({"paper": _match(job, pieces, options, ruled, memory, runner)})
    count = draft.manifest["nodes"]["paper"]
    for _ in stage("citations", "staged/citations", reads=["citations"]):
        citations.write_citations(job, pieces, draft, runner)
    for _ in stage("fields", "staged/scores", "scores", reads=["scores"]):
        run_all(runner, "Placing rulings", partial(rulings.place, job, ruled))
        fields.sort_fields(job, pieces, count, options.label_topics, runner)
    spent: tuple[str, ...] = ("text", *(f"staged/{kind}" for kind in papers.KINDS_READ))
    for _ in stage("text", *spent, reads=["abstracts", "languages"]):
        writer = draft.table("paper", len(job.buckets(count)))
        papers.write_papers(job, pieces, count, writer, runner)
        draft.set_table("paper", writer)
    for _ in stage("labels", "fields", "conflicts"):
        labels.write_labels(job, pieces, draft, options.seed, runner)
        record = draft.manifest["tables"]["paper"]
        table = StoredTable(draft.stage / TABLES / record["path"], record)
        rulings.write_conflicts(job, table, draft.stage / TABLES, runner)
    spent = ("staged/authorships", "authorships", "namesake", "listed-names")
    for _ in stage("authorships", *spent, reads=["authorships"]):
        _add_nodes(draft, "author", authors.link_authors(job, pieces, count, runner))
    for relation, (_, node_type) in list(RELATIONS.items())[1:]:
        spent = (f"links/{relation}", f"names/{node_type}", f"staged/{node_type}_names")
        for _ in stage(relation, *spent):
            if node_type != "author":
                _add_nodes(draft, node_type, nodes.number_shared(job, node_type, runner))
            nodes.write_table(job, pieces, node_type, draft, runner)
            if node_type in draft.manifest["nodes"]:
                links.write(job, relation, draft, runner)
            report.check(job.counts(), f"{node_type}_names", f"relations/{relation}")
    counts = job.counts()
    if any(n for key, n in counts.items() if key.endswith("/bad")):
        run_all(
            runner, "Saving bad rows", partial(bad_rows.save, job, pieces, draft.stage / TABLES)
        )
    draft.manifest["provenance"]["report"] = report.nested(counts)


def _add_nodes(draft: Draft, node_type: str, count: int) -> None:
    if count:
        draft.set_nodes({node_type: count})


def _stage_piece(job: Job, piece: Piece) -> None:
    if not job.folder.is_dir():
        raise IGBError(
            f"A worker cannot see {job.folder}. Put the output on storage that every machine of "
            "the cluster has at the same path."
        )
    reading.stage(job, piece)


def _match(
    job: Job,
    pieces: Sequence[Piece],
    options: Options,
    ruled: rulings.Rulings,
    memory: int | None,
    runner: Runner,
) -> int:
    counts = job.counts()
    records = sum(counts[f"papers/{source}/rows"] for source in job.sources)
    if memory is not None and (needed := records * matching.BYTES_PER_RECORD) > memory:
        raise IGBError(
            f"Matching {records:,} records needs about {needed / 2**30:.1f} GiB. Run this again "
            "with a larger --memory: it will go on from here."
        )
    tasks: list[Callable[[], Any]] = [
        partial(matching.match, job, pieces, options.keep_families, ruled.ids["mag"]),
        partial(fields.save_roles, job, pieces),
    ]
    for source in job.sources:
        if source != job.sources[-1] and authors.listed_names(pieces, source):
            tasks.append(partial(authors.save_listed_names, job, pieces, source))
        for node_type in NODE_TYPES[1:]:
            if of_kind(pieces, f"{node_type}_redirects", source):
                tasks.append(partial(matching.save_redirects, job, pieces, source, node_type))
    count: int = run_all(runner, "Matching papers", *tasks)[0]
    report.check(job.counts(), *(f"papers/{source}" for source in job.sources))
    if not count:
        raise InputError("The sources hold no papers. Give the folders of whole releases.")
    return count
