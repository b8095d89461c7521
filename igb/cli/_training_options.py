"""The options that make a `Settings`, for every command that trains."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from igb.cli._shared import seed_option
from igb.training.settings import FRAMEWORKS, MIN_EPOCHS, MIN_STEPS, MODELS, Settings

F = TypeVar("F", bound=Callable[..., Any])


def _fanout(ctx: click.Context, param: click.Parameter, text: str) -> list[int]:
    try:
        return [int(count) for count in re.split(r"[\s,;]+", text.strip("[]() ,"))]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of counts, such as 10,15.") from None


def _option(flag: str, text: str, **details: Any) -> Callable[[F], F]:
    details.setdefault("default", getattr(Settings, flag[2:].replace("-", "_")))
    return click.option(flag, help=text, show_default=True, **details)


_OPTIONS: list[Callable[[Any], Any]] = [
    _option(
        "--model",
        "The r models read every node type; the others, papers and citations.",
        type=click.Choice(MODELS, case_sensitive=False),
    ),
    _option("--framework", "Loader and layers.", type=click.Choice(FRAMEWORKS, False)),
    _option("--classes", "The task: coarse (or 19), or fine (or 2983).", metavar="TASK"),
    _option("--features", "A feature set, if not the dataset's default.", metavar="NAME"),
    _option("--split", "A split scheme, if not the dataset's default.", metavar="NAME"),
    _option(
        "--fanout",
        "Neighbours to sample at each hop, seeds first; -1 takes all. Each hop is a layer.",
        default=",".join(map(str, Settings.fanout)),
        callback=_fanout,
        metavar="N,N,...",
    ),
    _option("--hidden", "Width of the hidden layers."),
    _option("--heads", "Attention heads of gat and rgat, which share that width."),
    _option("--dropout", "Share of hidden values dropped in training."),
    _option("--lr", "Adam's learning rate."),
    _option("--weight-decay", "Adam's L2 penalty."),
    _option("--epochs", f"[default: {MIN_EPOCHS}, or enough for {MIN_STEPS} steps]", type=int),
    _option("--batch-size", "Seed papers in a batch."),
    _option("--placement", "Where features are read from, such as memory or mmap.", metavar="NAME"),
    _option("--memory", "The loader's memory budget, such as 8GiB.", metavar="SIZE"),
    _option("--device", "Where the model runs: cpu, cuda, cuda:1.", metavar="NAME"),
    seed_option,
]


def training_options(command: F) -> F:
    """Give a command one keyword argument for each field of `Settings`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
