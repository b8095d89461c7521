"""Synthetic homogeneous folders in the release's form, written in little memory."""

from pathlib import Path

import numpy as np

from igb.pipelines.official import release

_BLOCK_ROWS = 1 << 12
_BLOCK_EDGES = 1 << 20


def write_papers(folder: Path, papers: int, raw: bool = False) -> None:
    """Write the features, labels and id map."""
    rng = np.random.default_rng(0)
    (folder / "paper").mkdir(parents=True)
    with (folder / release.FEATURES["paper"]).open("wb") as file:
        if not raw:
            _header(file, "<f4", (papers, release.WIDTH))
        block = rng.standard_normal((_BLOCK_ROWS, release.WIDTH), np.float32)
        for start in range(0, papers, _BLOCK_ROWS):
            block[:, 0] = np.arange(start, start + _BLOCK_ROWS)
            file.write(block[: papers - start].data)
    for task, name in release.LABELS.items():
        np.save(folder / name, rng.integers(release.CLASSES[task], size=papers).astype(np.float32))
    ids = (rng.permutation(papers) * 3001).tolist()
    np.save(folder / release.ID_MAPS["paper"], dict(zip(ids, range(papers), strict=True)))


def write_citations(folder: Path, papers: int, rows: int) -> None:
    """Write citations with skewed degrees, each followed by its reverse."""
    rng, path, pairs = np.random.default_rng(1), folder / release.EDGES["cites"], rows // 2
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        _header(file, "<i8", (2 * pairs, 2))
        for start in range(0, pairs, _BLOCK_EDGES):
            count = min(_BLOCK_EDGES, pairs - start)
            citing = rng.integers(papers, size=count)
            cited = (papers * rng.random(count) ** 2).astype(np.int64)
            file.write(np.stack([citing, cited, cited, citing], axis=1).data)


def _header(file, dtype: str, shape: tuple[int, int]) -> None:
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
