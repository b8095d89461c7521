from typing import Any

import click

from igb.cli._shared import dataset_argument, json_option, print_json, print_table, printable


@click.command(epilog="Example: igb info ds --json")
@dataset_argument
@json_option
def command(dataset: str | None, as_json: bool) -> None:
    """Show a dataset's counts, degrees, labels, homophily and sizes."""
    from igb import store
    from igb.summary import summarise

    summary = summarise(store.open(dataset))
    if as_json:
        print_json(summary)
    else:
        _show(summary)


def _show(summary: dict[str, Any]) -> None:
    from rich.filesize import decimal

    made = summary["provenance"]
    mark = " (synthetic)" if summary["synthetic"] else ""
    click.echo(printable(f"{summary['name']}{mark}, made by {made['command']}: {summary['path']}"))
    for source in made["sources"]:
        click.echo(printable(f"Source: {source['name']} ({source['licence']})"))
    sizes = ", ".join(f"{part} {decimal(size)}" for part, size in summary["bytes"].items())
    click.echo(f"Size: {sizes}\n")
    print_table(["Node type", "Nodes"], summary["num_nodes"].items())
    print_table(["Relation", "Edges"], summary["num_edges"].items())
    print_table(
        ["Degree of", "Through", "Min", "Mean", "Max", "Isolated"],
        (
            [d["node_type"], name, d["min"], f"{d['mean']:.2f}", d["max"], d["isolated"]]
            for name, d in summary["degrees"].items()
        ),
    )
    print_table(
        ["Task", "Classes", "Labelled", "Share", "Homophily"],
        (
            [name, t["classes"], t["labelled"], *map(_share, [t["share_labelled"], t["homophily"]])]
            for name, t in summary["tasks"].items()
        ),
    )
    print_table(
        ["Split", "Task", "Train", "Val", "Test"],
        (
            [scheme, name, *sizes.values()]
            for name, task in summary["tasks"].items()
            for scheme, sizes in task["splits"].items()
        ),
    )
    print_table(
        ["Feature set", "Width", "Encoding", "Size"],
        (
            [name + " (default)" * f["default"], f["width"], f["encoding"], decimal(f["bytes"])]
            for name, f in summary["features"].items()
        ),
    )


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"
