"""The citation stage: from MAG's two text files to sorted, distinct edges between dense ids.

All three read the papers' ids, number them, resolve both ends of every reference, drop self
loops and repeats, sort, and write to disk. igb also stores the edges in both directions.
"""

import shutil
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pyarrow.dataset

from benchmarks.build.dumps import Timed, view, warm_cluster
from benchmarks.harness import print_table, take_turns
from igb.pipelines.build import build

# The steps of a build that belong to the job. The others write the paper table and the labels.
_STEPS = ("Reading records", "Matching papers", "cites")
_FILES = ("Papers.txt", "PaperReferences.txt")


def _with_igb(mag: Path, out: Path, runner) -> tuple[float, int]:
    timed = Timed(runner, lambda step: any(word in step for word in _STEPS))
    edges = build(out, mag, keep_families=True, runner=timed).num_edges["cites"]
    return timed.seconds, edges


def _with_duckdb(mag: Path, out: Path, runner) -> tuple[float, int]:
    def table(name: str, width: int) -> str:
        columns = {f"c{n}": "BIGINT" if n == 0 or width == 2 else "VARCHAR" for n in range(width)}
        options = "delim='\t', quote='', escape='', header=false, auto_detect=false"
        return f"read_csv('{mag / name}', {options}, columns={columns})"

    started = time.perf_counter()
    with duckdb.connect(config={"memory_limit": "6GiB", "temp_directory": f"{out}.tmp"}) as db:
        db.sql(
            "CREATE TABLE ids AS SELECT c0 AS id, (row_number() OVER (ORDER BY c0) - 1)::INT AS n "
            f"FROM {table('Papers.txt', 26)}"
        )
        db.sql(
            "COPY (SELECT DISTINCT b.n AS cited, a.n AS citing "
            f"FROM {table('PaperReferences.txt', 2)} r JOIN ids a ON r.c0 = a.id "
            "JOIN ids b ON r.c1 = b.id WHERE a.n <> b.n ORDER BY cited, citing) "
            f"TO '{out}' (FORMAT parquet, COMPRESSION uncompressed, PER_THREAD_OUTPUT false)"
        )
    return time.perf_counter() - started, pyarrow.dataset.dataset(out).count_rows()


def _with_dask(mag: Path, out: Path, runner) -> tuple[float, int]:
    started, text = time.perf_counter(), {"sep": "\t", "header": None, "quoting": 3}
    # Its fastest shuffle, on threads: on a distributed scheduler, the sort can hang for good.
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "tasks"}):
        papers = dd.read_csv(mag / "Papers.txt", usecols=[0], dtype="int64", **text)
        ids = np.sort(papers[0].compute().to_numpy())
        nodes = dd.from_pandas(pd.DataFrame({"id": ids, "n": np.arange(len(ids), dtype="i4")}), 1)
        edges = dd.read_csv(mag / "PaperReferences.txt", names=["a", "b"], dtype="int64", **text)
        for end, name in (("a", "citing"), ("b", "cited")):
            edges = edges.merge(nodes.rename(columns={"id": end, "n": name}), on=end)
        edges = edges[edges.citing != edges.cited][["cited", "citing"]].persist()
        # Sorting puts equal rows in one partition, which saves a second shuffle.
        edges = edges.sort_values(["cited", "citing"]).map_partitions(pd.DataFrame.drop_duplicates)
        edges.to_parquet(out, write_index=False, compression=None)
    return time.perf_counter() - started, pyarrow.dataset.dataset(out).count_rows()


def run(dumps: Path, papers: int, work: Path, repeats: int) -> None:
    mag = view(dumps / "mag", work / "citations", lambda name: name in _FILES, flat=True)
    counts = set()
    with warm_cluster(work) as runner:

        def contender(job):
            def measure() -> float:
                seconds, edges = job(mag, out := work / "out", runner)
                shutil.rmtree(out) if out.is_dir() else out.unlink()
                counts.add(edges)
                return seconds

            return measure

        jobs = {"igb": _with_igb, "DuckDB": _with_duckdb, "dask.dataframe": _with_dask}
        seconds = take_turns({name: contender(job) for name, job in jobs.items()}, repeats)
    if len(counts) != 1:
        raise SystemExit(f"The contenders disagree on the number of edges: {counts}")
    print_table(
        f"Citation stage, {papers:,} papers, {counts.pop():,} edges",
        ["", "Seconds", "Times igb's"],
        [(name, value, value / seconds["igb"]) for name, value in seconds.items()],
    )
