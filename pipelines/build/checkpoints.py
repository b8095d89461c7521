"""Record which stages are done, so that a killed build goes on from the last of them."""

import copy
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from igb import progress
from igb.store import Draft, files
from igb.store.manifest import Manifest


class Checkpoints:
    """A stage counts as done once its scratch files are safely on disk.

    A thread waits for that, and deletes what is no longer needed, while the next stage runs.
    """

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._thread = ThreadPoolExecutor(1)
        self._pending: list[Future[None]] = []
        self._seen: set[Path] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._thread.shutdown()

    def stage(self, name: str, *spent: str) -> Iterator[None]:
        """Yield once, unless the stage is done. No later one needs the scratch folders `spent`."""
        marker = self.draft.scratch / "done" / name
        folders = [self.draft.scratch / folder for folder in spent]
        if marker.exists():
            self.draft.manifest = json.loads(marker.read_bytes())
            progress.say(f"Kept from an earlier run: {name}")
            _delete(folders)
            return
        yield
        written = [file for file in self._files(folders) if file not in self._seen]
        self._seen.update([*written, *folders])
        manifest = copy.deepcopy(self.draft.manifest)
        self._pending.append(self._thread.submit(self._record, marker, manifest, written, folders))

    def _files(self, spent: Sequence[Path]) -> Iterator[Path]:
        for parent, folders, names in os.walk(self.draft.scratch):
            paths = (Path(parent, name) for name in folders)
            folders[:] = [
                path.name for path in paths if path not in spent and path not in self._seen
            ]
            yield from (Path(parent, name) for name in names if not name.startswith("."))

    def _record(
        self, marker: Path, manifest: Manifest, written: Sequence[Path], spent: Sequence[Path]
    ) -> None:
        # If a stage could not be recorded, it will run again and must find its inputs.
        for earlier in list(self._pending):
            if earlier.done():
                earlier.result()
        for path in written:
            with path.open("rb") as file:
                os.fsync(file.fileno())
        files.write_json(marker, manifest)
        _delete(spent)


def _delete(folders: Sequence[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
