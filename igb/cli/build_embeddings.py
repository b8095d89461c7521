"""`igb build-embeddings`."""

import click

from igb.cli._shared import (
    dataset_argument,
    json_option,
    overwrite_option,
    print_json,
    printable,
    seed_option,
)
from igb.pipelines.embeddings.names import DEFAULT, RANDOM, SHORT_NAMES


@click.command()
@dataset_argument
@click.option(
    "--model",
    default=DEFAULT,
    show_default=True,
    help=f"{', '.join(SHORT_NAMES)}, {RANDOM}; or a Hugging Face name, or a folder.",
)
@click.option("--name", help="Name of the feature set. Default: the model's.")
@seed_option
@overwrite_option
@json_option
def command(
    dataset: str | None, model: str, name: str | None, seed: int, overwrite: bool, as_json: bool
) -> None:
    """Make a feature set from the dataset's text with a language model.

    A stopped job resumes when run again. On a CPU, minilm is some 20 times faster than roberta.

    Example: igb build-embeddings ds --model minilm
    """
    from igb.pipelines.embeddings.build import build_embeddings

    result = build_embeddings(dataset, model, name, overwrite, seed=seed)
    ds, name = result.dataset, result.name
    width, is_default = ds.features(name=name).shape[1], ds.features().name == name
    if as_json:
        state = {"is_new": result.is_new, "is_default": is_default, "synthetic": ds.synthetic}
        print_json({"path": str(ds.path), "name": name, "width": width, **state, **result.made})
        return
    where = f"the {'synthetic ' if ds.synthetic else ''}dataset {printable(str(ds.path))}"
    if result.is_new:
        click.echo(f"Added the feature set {name!r}, of width {width:,}, to {where}")
    else:
        click.echo(f"The feature set {name!r} is already in {where}; --overwrite makes it again.")
    if papers := result.made.get("texts", {}).get("paper"):
        click.echo(
            f"Of {papers['nodes']:,} papers, {papers['title_only']:,} have only a title, and "
            f"{papers['no_text']:,} have no text and get zeros."
        )
    if not is_default:
        click.echo(f"The default set is still {ds.features().name!r}: use --features {name}.")
