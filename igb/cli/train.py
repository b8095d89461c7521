"""`igb train`."""

from typing import Any

import click

from igb.cli._shared import dataset_argument, json_option, print_json, print_table, printable
from igb.cli._training_options import training_options


@click.command()
@dataset_argument
@training_options
@json_option
def command(dataset: str | None, as_json: bool, **options: Any) -> None:
    """Train a model to classify papers, and test it.

    The epoch that does best on the validation papers is tested, once.

    \b
    Example:
      igb train igb-tiny --model rsage --framework dgl --fanout 10,15
    """
    import igb

    ds = igb.open(dataset)
    from igb.training import train

    result = train(ds, **options)
    if as_json:
        return print_json(result.as_dict())
    mark = " (synthetic data: these scores say nothing about real papers)" * result.synthetic
    model, framework = result.settings.model, result.settings.framework
    click.echo(f"{model} in {framework} on {printable(result.dataset)}{mark}\n")
    scores = {
        "Test accuracy": result.test_accuracy,
        "Test macro-F1": result.macro_f1,
        "Majority-class baseline": result.majority_baseline,
        "Validation accuracy": result.val_accuracy,
    }
    return print_table(
        [f"Best epoch: {result.best_epoch} of {len(result.history)}", "Score"],
        [(name, f"{score:.1%}") for name, score in scores.items()],
    )
