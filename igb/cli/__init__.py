"""The `igb` command. Each module here is one command, which it names `command`.

Commands import the code they run only when called, so that help starts at once.
"""

import pkgutil
from importlib import import_module
from typing import Any

import click

from igb import progress
from igb.errors import IGBError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(__path__))
        return sorted(name.replace("_", "-") for name in names if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"igb.cli.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (IGBError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="igb")
def main() -> None:
    """Build, store and train on Illinois Graph Benchmark graphs.

    DATASET is a path, or a name under IGB_HOME. Start with: igb demo
    """
    progress.enable()
