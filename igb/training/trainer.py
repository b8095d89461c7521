"""The one trainer, for every model in both frameworks."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from igb import progress
from igb.errors import InputError
from igb.store import Dataset
from igb.store.schema import UNLABELLED
from igb.training import framework
from igb.training.metrics import Tally
from igb.training.models import ARCHITECTURES, Architecture
from igb.training.rows import loaded_tables
from igb.training.settings import Settings

_STATUS_LINES = 10

Advance = Callable[[float], None]


@dataclass(frozen=True)
class Epoch:
    """One pass over the training papers, and the validation after it."""

    number: int
    loss: float
    train_accuracy: float
    val_accuracy: float
    seconds: float
    """Of training, without the validation."""


class Hook:
    """Override any of these to watch or steer a `Trainer`."""

    def before_fit(self, trainer: "Trainer") -> None:
        """The model and the optimizer exist, and no step of this fit has run."""

    def after_backward(self, trainer: "Trainer") -> None:
        """The gradients are ready, and the optimizer has not used them."""

    def after_step(self, trainer: "Trainer") -> None:
        """The optimizer has changed the weights."""

    def after_epoch(self, trainer: "Trainer", epoch: Epoch) -> None:
        """An epoch has been validated, and its weights kept if they are the best so far."""


class Trainer:
    """Holds a model and its optimizer. Call `fit`, or `step` on the batches of `loader`.

    Making one seeds torch's global generator with `settings.seed`.
    """

    def __init__(
        self,
        ds: Dataset,
        settings: Settings,
        architecture: Architecture | None = None,
        hooks: Sequence[Hook] = (),
    ) -> None:
        if architecture is None and settings.model not in ARCHITECTURES:
            raise InputError(
                f"There is no model {settings.model!r}. Choose from: {', '.join(ARCHITECTURES)}."
            )
        self.architecture = architecture or ARCHITECTURES[settings.model]
        self.ds = (
            ds.homogeneous() if ds.is_heterogeneous and not self.architecture.relational else ds
        )
        self.settings, self.hooks = settings, list(hooks)
        self.device = _device(settings.device)
        self.num_classes = len(ds.class_names(settings.classes))
        self._edge_types = self.ds.edge_types
        self._tables: dict[str, Tensor] = {}
        self._framework = framework.load(settings.framework)
        torch.manual_seed(settings.seed)
        self.model = self.architecture.build(self.ds, settings).to(self.device)
        self.optimizer = torch.optim.Adam(
            self.model.parameters(),
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            fused=torch.__version__ >= "2.4" or None,  # One pass for all tensors.
        )
        self.seen = Tally(self.num_classes, self.device)
        """The training papers of the current or last epoch."""

    def loader(self, part: str, **overrides: Any) -> Any:
        """Return a new loader over "train", "val" or "test". Keywords go to the loader.

        Its batches hold no features if the model reads them in place, unless `features` is given.
        """
        settings = self.settings
        options = {
            "input_nodes": self.ds.split(part, settings.classes, settings.split),
            "batch_size": settings.batch_size,
            "shuffle": part == "train",
            "seed": settings.seed,
            "task": settings.classes,
            "features": settings.features,
            "self_loops": self.architecture.self_loops,
            "placement": settings.placement,
            "device": settings.device,
            "memory": settings.memory,
        }
        make = partial(self._framework.loader, self.ds, settings.fanout, **options | overrides)
        loader = make()
        self._placement = loader.placement  # While it lives, the next loader shares its data.
        in_place = self.architecture.reads_tables and "features" not in overrides
        if in_place and self.device.type == "cpu" and loader.placement.name == "memory":
            self._tables = loaded_tables(self.ds, settings.features)
            return make(features=False, placement="memory") if self._tables else loader
        return loader

    def forward(self, batch: Any) -> tuple[Tensor, Tensor]:
        """Return the class scores and the labels of the seeds of one of the loader's batches."""
        unpacked = self._framework.unpack(batch, self._edge_types)
        return self.model(replace(unpacked, tables=self._tables)), unpacked.labels

    def step(self, batch: Any) -> Tensor:
        """Train on one batch. Returns its summed loss, as a tensor so that a GPU need not wait."""
        if not self.model.training:
            self.model.train()
        scores, labels = self.forward(batch)
        loss = functional.cross_entropy(scores, labels, ignore_index=UNLABELLED, reduction="sum")
        self.optimizer.zero_grad()
        (loss / (labels != UNLABELLED).sum().clamp(min=1)).backward()
        for hook in self.hooks:
            hook.after_backward(self)
        self.optimizer.step()
        for hook in self.hooks:
            hook.after_step(self)
        self.seen.add(scores.detach().argmax(1), labels)
        return loss.detach()

    def evaluate(self, part: str, advance: Advance = lambda papers: None) -> Tally:
        """Score the model on a part of the split. Every call samples the same neighbours."""
        self.model.eval()
        tally = Tally(self.num_classes, self.device)
        with torch.no_grad():
            for batch in self.loader(part):
                scores, labels = self.forward(batch)
                tally.add(scores.argmax(1), labels)
                advance(len(labels))
        return tally

    def fit(self) -> list[Epoch]:
        """Train, and leave the model with the weights that did best on validation."""
        batches = self.loader("train")
        epochs = self.settings.num_epochs(len(batches))
        history: list[Epoch] = []
        for hook in self.hooks:
            hook.before_fit(self)
        with progress.step(f"Training for {epochs} epochs", epochs * len(batches)) as advance:
            for number in range(1, epochs + 1):
                history.append(epoch := self._epoch(number, batches, advance))
                if best(history) is epoch:
                    weights = copy.deepcopy(self.model.state_dict())
                if number % math.ceil(epochs / _STATUS_LINES) == 0:
                    progress.say(
                        f"Epoch {number}: loss {epoch.loss:.3f}, "
                        f"validation accuracy {epoch.val_accuracy:.1%}"
                    )
                for hook in self.hooks:
                    hook.after_epoch(self, epoch)
        self.model.load_state_dict(weights)
        return history

    def _epoch(self, number: int, batches: Any, advance: Advance) -> Epoch:
        self.seen = Tally(self.num_classes, self.device)
        started, total = time.perf_counter(), torch.zeros((), dtype=torch.float64)
        for batch in batches:
            total = total + self.step(batch)
            advance(1)
        loss = float(total) / max(self.seen.total, 1)
        seconds = time.perf_counter() - started
        if not math.isfinite(loss):
            raise InputError(
                f"The loss became {loss} in epoch {number}. Lower the learning rate, and check "
                "that the features hold no NaN or infinite value."
            )
        return Epoch(number, loss, self.seen.accuracy, self.evaluate("val").accuracy, seconds)


def best(history: Sequence[Epoch]) -> Epoch:
    """Return the epoch with the highest validation accuracy, the earliest among equals."""
    return max(history, key=lambda epoch: epoch.val_accuracy)


def _device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"torch cannot use the device {name!r} here. Use cpu, or cuda on a machine with a GPU "
            "and a CUDA build of torch."
        ) from error
    return device
