"""Options and output that commands share."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click

dataset_argument = click.argument("dataset", required=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace what is already there.")
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), default=0, show_default=True, help="Random seed."
)


def print_json(value: Any) -> None:
    """Print a command's result for other programs."""
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows for people. Counts get separators, and text is never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for number, title in enumerate(header):
        table.add_column(title, justify="right" if number else "left", overflow="fold")
    for row in rows:
        cells = (f"{cell:,}" if type(cell) is int else str(cell) for cell in row)
        table.add_row(*(Text(printable(cell)) for cell in cells))
    if table.row_count:
        Console().print(table)
        click.echo()


def printable(text: str) -> str:
    """Return text from a dataset with its control characters made harmless."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
