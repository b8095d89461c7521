import click

from igb.cli._shared import json_option, print_json, print_table, printable


@click.command(epilog="Example: IGB_HOME=/data/igb igb list")
@json_option
def command(as_json: bool) -> None:
    """List the datasets under IGB_HOME."""
    from rich.filesize import decimal

    from igb.summary import inventory

    found = inventory()
    if as_json:
        print_json(found)
        return
    click.echo(f"Datasets in {found['home']}:" + ("\n" if found["datasets"] else " none"))
    print_table(
        ["Name", "Papers", "Nodes", "Edges", "Features", "Size"],
        (
            [
                entry["name"] + " (synthetic)" * entry["synthetic"],
                entry["num_nodes"]["paper"],
                sum(entry["num_nodes"].values()),
                sum(entry["num_edges"].values()),
                ", ".join(entry["feature_sets"]) or "-",
                decimal(entry["bytes"]["total"]),
            ]
            for entry in found["datasets"]
        ),
    )
    for problem in found["problems"]:
        click.echo(printable(problem))
