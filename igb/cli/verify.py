import click

from igb.cli._shared import dataset_argument, json_option, print_json


@click.command(epilog="Example: igb verify ds")
@dataset_argument
@json_option
def command(dataset: str | None, as_json: bool) -> None:
    """Check every file of a dataset against its checksum."""
    from igb import store

    opened = store.open(dataset)
    verdict = store.verify(opened)
    if as_json:
        print_json(
            {"ok": not verdict.problems, "files": verdict.files, "problems": verdict.problems}
        )
    if verdict.problems:
        raise click.ClickException("\n".join([f"{opened.name} is damaged:", *verdict.problems]))
    if not as_json:
        click.echo(f"{opened.name}: all {verdict.files:,} files are whole.")
