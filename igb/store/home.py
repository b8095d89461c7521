"""Find a dataset by name or path."""

import os
from pathlib import Path

import platformdirs

from igb.errors import DatasetNotFoundError
from igb.store.manifest import GRAPH, PARTIAL


def home() -> Path:
    """Return the folder that holds named datasets: IGB_HOME, or the user's data folder."""
    return Path(os.environ.get("IGB_HOME") or platformdirs.user_data_dir("igb")).expanduser()


def is_dataset(path: Path) -> bool:
    """Whether a dataset was committed at `path`."""
    return (path / GRAPH).is_dir()


def is_unfinished(path: Path) -> bool:
    """Whether a job began a dataset at `path` and has not committed it."""
    return (path / PARTIAL).is_dir() and not is_dataset(path)


def list_datasets() -> list[Path]:
    """Return the finished datasets under `home()`."""
    return sorted(path for path in home().glob("*") if is_dataset(path))


def locate(name: str | os.PathLike[str] | None) -> Path:
    """Return the dataset at a path, else of that name under `home()`; None finds the only one."""
    if name is None:
        found = list_datasets()
        if len(found) == 1:
            return found[0].absolute()
        raise DatasetNotFoundError(f"Name a dataset or give its path. {_contents()}")
    given = Path(name).expanduser()
    for path in (given, home() / given):
        if is_dataset(path):
            return path.absolute()
        if is_unfinished(path):
            raise DatasetNotFoundError(
                f"{path} is unfinished: the job that makes it is still running, or was stopped. "
                "If it was stopped, run the same command again."
            )
    raise DatasetNotFoundError(f"There is no dataset at {given}, or of that name. {_contents()}")


def _contents() -> str:
    names = ", ".join(path.name for path in list_datasets())
    return f"{home()} holds: {names}." if names else f"{home()} holds none; `igb demo` makes one."
