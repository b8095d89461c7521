"""What `download` and `import` share."""

from typing import TYPE_CHECKING

import click

from igb.cli._shared import print_json, printable

if TYPE_CHECKING:
    from igb.store import Dataset

# Spelt out, because the modules that list them would bring NumPy into `igb --help`.
SIZES = click.Choice(["tiny", "small", "medium", "large", "full"], case_sensitive=False)
TYPES = click.Choice(["homogeneous", "heterogeneous"], case_sensitive=False)
out_option = click.option(
    "--out", type=click.Path(), help="Default: igb-SIZE or igbh-SIZE under IGB_HOME."
)


def print_result(ds: "Dataset", as_json: bool) -> None:
    """Say where a dataset is and what it holds."""
    if as_json:
        made = ds.manifest["provenance"]
        counts = {"num_nodes": ds.num_nodes, "num_edges": ds.num_edges}
        print_json({"path": str(ds.path), **counts, **made["options"], "report": made["report"]})
    else:
        nodes, edges = sum(ds.num_nodes.values()), sum(ds.num_edges.values())
        click.echo(f"Ready, with {nodes:,} nodes and {edges:,} edges: {printable(str(ds.path))}")
