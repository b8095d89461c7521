"""A whole run: train, choose on validation, test once, and report."""

import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from torch import nn

from igb import progress, store
from igb.errors import InputError
from igb.store import Dataset
from igb.store.schema import PARTS
from igb.training.compiled import release_buffers
from igb.training.models import Architecture
from igb.training.settings import Settings
from igb.training.trainer import Epoch, Hook, Trainer, best


@dataclass(frozen=True)
class Result:
    """The scores of a run, from 0 to 1, and what it ran on."""

    dataset: str
    synthetic: bool
    test_accuracy: float
    macro_f1: float
    majority_baseline: float
    """The test accuracy of always answering the commonest class of the training papers."""
    val_accuracy: float
    best_epoch: int
    seconds: float
    settings: Settings
    history: list[Epoch] = field(repr=False)
    model: nn.Module = field(repr=False, compare=False)
    """With the weights of the best epoch."""

    def as_dict(self) -> dict[str, Any]:
        """Return everything but the model, ready for JSON."""
        values = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "model"}
        return values | {"settings": asdict(self.settings), "history": [*map(asdict, self.history)]}


def train(
    ds: "Dataset | str | os.PathLike[str] | None",
    *,
    architecture: Architecture | None = None,
    hooks: Sequence[Hook] = (),
    **options: Any,
) -> Result:
    """Train a node classifier and score it. `options` are the fields of `Settings`."""
    started = time.perf_counter()
    settings = Settings(**options)
    ds = ds if isinstance(ds, Dataset) else store.open(ds)
    sizes = {
        part: ds.stored_split(part, settings.classes, settings.split).shape[0] for part in PARTS
    }
    if empty := [part for part, size in sizes.items() if not size]:
        raise InputError(
            f"The split has no {' or '.join(empty)} papers, and a run needs all three parts. "
            "Label more papers, or use another split."
        )
    trainer = Trainer(ds, settings, architecture, hooks)
    history = trainer.fit()
    with progress.step("Testing", sizes["test"]) as advance:
        tested = trainer.evaluate("test", advance)
    release_buffers()
    return Result(
        dataset=ds.name,
        synthetic=ds.synthetic,
        test_accuracy=tested.accuracy,
        macro_f1=tested.macro_f1,
        majority_baseline=tested.share(trainer.seen.commonest_class),
        val_accuracy=best(history).val_accuracy,
        best_epoch=best(history).number,
        seconds=time.perf_counter() - started,
        settings=settings,
        history=history,
        model=trainer.model,
    )
