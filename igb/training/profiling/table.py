"""The heading and the figures, as the terminal and the report both show them."""

from collections.abc import Callable
from functools import partial

from igb.training.profiling.result import Profile, Run
from igb.training.profiling.units import duration, milliseconds, rate, share, size

SYNTHETIC = "synthetic data"


def _stage(stage: str, run: Run) -> str:
    return milliseconds(run.seconds[stage] / run.steps)


_SECTIONS: dict[str, dict[str, Callable[[Run], str]]] = {
    "The model, each step": {
        "Computing": partial(_stage, "compute"),
        "Waiting for a batch": partial(_stage, "wait"),
        "Whole step": lambda run: milliseconds(run.step_seconds),
        "GPU use": lambda run: share(run.gpu_use),
    },
    "The loader, meanwhile": {
        "Sampling": partial(_stage, "sample"),
        "Fetching features": partial(_stage, "fetch"),
        "  of that, reading disk": partial(_stage, "read"),
        "Copying": partial(_stage, "copy"),
        "Rows a step": lambda run: f"{run.rows // run.steps:,}",
        "Features a step": lambda run: size(run.bytes / run.steps),
        "Cache hits": lambda run: share(run.cache_hit_rate),
    },
    "Disk and memory": {
        "Disk rate, overall": lambda run: rate(run.disk_bytes_per_second),
        "Disk rate, while reading": lambda run: rate(run.reading_bytes_per_second),
        "Disk limit, measured": lambda run: rate(run.disk_limit_bytes_per_second),
        "Memory budget": lambda run: size(run.budget_bytes),
        "Peak memory": lambda run: size(run.peak_memory_bytes),
        "  of that, libraries": lambda run: size(run.base_memory_bytes),
        "Peak GPU memory": lambda run: size(run.peak_gpu_memory_bytes),
    },
    "The whole job": {
        "Loading": lambda run: duration(run.setup_seconds),
        "Warm-up": lambda run: duration(run.warmup_seconds),
        "Projected epoch": lambda run: duration(run.epoch_seconds),
        "Projected training": lambda run: duration(run.epoch_seconds * run.epochs),
    },
}


def title(profile: Profile) -> str:
    """Return what was trained on what."""
    settings, mark = profile.settings, f" ({SYNTHETIC})" * profile.synthetic
    return f"{settings.model} in {settings.framework} on {profile.dataset}{mark}"


def conditions(profile: Profile) -> str:
    """Return the size of the job, and the machine."""
    settings, run, machine = profile.settings, profile.runs[0], profile.machine
    return (
        f"Timed steps: {run.steps:,}, of {settings.batch_size:,} seeds with fan-out "
        f"{','.join(map(str, settings.fanout))} on {settings.device}. "
        f"Training is {run.epochs:,} x {run.steps_per_epoch:,} steps over {size(run.data_bytes)} "
        f"of data. {machine['system']}, {machine['cores']} cores, {size(machine['memory_bytes'])}."
    )


def sections(profile: Profile) -> dict[str, list[list[str]]]:
    """Return rows under headings: a label, and a cell for each run."""
    return {
        heading: [[label, *map(cell, profile.runs)] for label, cell in rows.items()]
        for heading, rows in _SECTIONS.items()
    }
