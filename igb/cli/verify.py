import click

from igb.cli._shared import dataset_argument, json_option, print_json
from igb.errors import DamagedDatasetError


@click.command(epilog="Example: igb verify ds")
@dataset_argument
@json_option
def command(dataset: str | None, as_json: bool) -> None:
    """Check every file of a dataset against its checksum."""
    from igb import store

    try:
        verdict = store.verify(store.open(dataset))
        files, problems = verdict.files, verdict.problems
    except DamagedDatasetError as error:  # The manifest, without which nothing else is known.
        files, problems = 1, [str(error)]
    if as_json:
        print_json({"ok": not problems, "files": files, "problems": problems})
    if problems:
        raise click.ClickException("\n".join(["The dataset is damaged:", *problems]))
    if not as_json:
        click.echo(f"All {files:,} files are whole.")
