import pytest

from igb.pipelines.runner import ThreadRunner


@pytest.fixture(scope="session")
def contents():
    def read(root):
        files = (path for path in root.rglob("*") if path.is_file() and path.name != ".lock")
        return {str(path.relative_to(root)): path.read_bytes() for path in files}

    return read


class Stopping(ThreadRunner):
    """Runs a number of tasks, and is then interrupted."""

    def __init__(self, tasks):
        self.left = tasks

    def map(self, description, task, items):
        results = []
        for item in items:
            if not self.left:
                raise KeyboardInterrupt
            self.left -= 1
            results.append(task(item))
        return results


@pytest.fixture(scope="session")
def stopping():
    return Stopping
