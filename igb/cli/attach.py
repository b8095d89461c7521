"""igb attach"""

from typing import Any

import click

from igb.cli._shared import dataset_argument, json_option, print_json, print_table, printable
from igb.cli.build import command as build

_AS_FOR_BUILD = ("max_bad_share", "memory", "workers", "scheduler")
_SHOWN = {"matched": "found", "title": "with a title", "abstract": "with an abstract"}
_SHOWN |= {"year": "with a year", "name": "with a name"}


@click.command(
    params=[
        option
        for option in build.params
        if option.metavar == "PATH|URL" or option.name in _AS_FOR_BUILD
    ]
)
@dataset_argument
@click.option("--overwrite", is_flag=True, help="Replace values that are there; else fill gaps.")
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Add titles, abstracts and years to a dataset, by MAG id.

    Give one source or more. A job that was stopped goes on when it is run again.

    \b
    Example:
      igb attach igb-tiny --openalex openalex-snapshot
    """
    from igb.pipelines.attach import attach

    result = attach(**options)
    ds, splits = result.dataset, list(result.dataset.manifest["splits"])
    if as_json:
        found = {"coverage": result.coverage, "bad_rows": result.bad_rows, "splits": splits}
        print_json({"path": str(ds.path), "synthetic": ds.synthetic, **found})
        return
    rows = [
        (f"{kind} nodes {text}", counts[name], f"{counts[name] / counts['nodes']:.1%}")
        for kind, counts in result.coverage.items()
        for name, text in _SHOWN.items()
        if name in counts and (kind == "paper" or name != "matched")
    ]
    print_table(["Coverage", "Count", "Share"], rows)
    if result.bad_rows:
        click.echo(f"Bad rows left out: {result.bad_rows:,}")
    if "year" in splits:
        click.echo("The year split is ready: igb train --split year")
    else:
        click.echo("There is no year split: it needs labelled papers of three different years.")
    click.echo(f"Updated {printable(str(ds.path))}{', which is synthetic' * ds.synthetic}.")
