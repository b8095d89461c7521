"""A synthetic graph whose feature files all contenders read, so that the disk holds one copy."""

import os
from pathlib import Path

import numpy as np

import igb
from benchmarks.contenders import plain
from igb.pipelines.synth.graph import synth_graph
from igb.store.linked import LinkWriter

WIDTH = 1024
# A valid .npy header, padded so that each row is one page. The official files' 128-byte header
# makes a row span two, which would double the peers' page faults.
HEADER_BYTES = 4096


def make(folder: Path, **shape: object) -> list[Path]:
    """Write the dataset and the peers' files, and return the feature files, papers first."""
    dataset = synth_graph(folder / "ds", width=1, **shape)
    plain.export(dataset, folder)
    block = np.random.default_rng(0).random((16_384, WIDTH), np.float32)
    paths, writers = [], {}
    with igb.store.edit(dataset, "link") as draft:
        for kind, count in dataset.num_nodes.items():
            paths.append(path := folder / f"{kind}-features.npy")
            with path.open("wb") as file:
                file.write(_header(count))
                for start in range(0, count, len(block)):
                    file.write(block[: count - start].data)
                file.flush()
                os.fsync(file.fileno())
            link = {
                "file": str(path),
                "offset": HEADER_BYTES,
                "modified_ns": path.stat().st_mtime_ns,
            }
            own = draft.feature_array("wide", kind, WIDTH)
            writers[kind] = LinkWriter(own.path, own.folder, own.receipts, own.layout, link)
            writers[kind].write(block[: count - start] for start in range(0, count, len(block)))
        draft.set_features("wide", writers, {})
        draft.manifest["default_features"] = "wide"
    return paths


def _header(rows: int) -> bytes:
    text = repr({"descr": "<f4", "fortran_order": False, "shape": (rows, WIDTH)})
    size = HEADER_BYTES - 10
    return b"\x93NUMPY\x01\x00" + size.to_bytes(2, "little") + f"{text:<{size - 1}}\n".encode()
