"""What the measurements mean: the bottleneck, the fastest placement, and what to beware of."""

from collections.abc import Sequence
from dataclasses import dataclass

from igb.training.profiling.result import STAGES, Profile, Run
from igb.training.profiling.units import milliseconds, rate, share, size

# A model that waits less than this share of the time has little to gain from a faster loader.
_LITTLE_WAIT = 0.15
_LITTLE_OVERLAP = 0.05
_NEAR_LIMIT = 0.7
_NOISE = 1.1
_FAULT_SECONDS = 50e-6  # The least that a page costs when it has to come from an SSD.


@dataclass(frozen=True)
class Bottleneck:
    """A stage, and one sentence with the evidence and what to change."""

    stage: str
    sentence: str


def bottleneck(run: Run) -> Bottleneck:
    """Judge by the model's wait, and only then by stages: one that is hidden costs nothing."""
    waits = f"waits {share(run.wait_share)} of the time"
    if run.wait_share < _LITTLE_WAIT:
        gpu = ", or use --device cuda" if run.gpu_use is None else ""
        sentence = f"The model is the bottleneck, as it only {waits}"
        return Bottleneck("compute", f"{sentence}: lower --fanout or --hidden{gpu}.")
    stage, cause, remedy = _cause_of_waiting(run)
    return Bottleneck(stage, f"The model {waits} for {cause}: {remedy}.")


def _cause_of_waiting(run: Run) -> tuple[str, str, str]:
    seconds = run.seconds
    if run.placement in ("uva", "gpu"):
        stage = max(("sample", "fetch", "copy"), key=seconds.__getitem__)
        cause = f"{STAGES[stage].lower()} ({milliseconds(seconds[stage] / run.steps)} a batch)"
        if stage == "fetch" and run.placement == "uva":
            return stage, cause, "use --placement gpu if the data fits, or narrower --features"
        return stage, cause, "lower --fanout, or raise --batch-size"
    # Sampling is spread over the loader's threads; one thread fetches and copies.
    pace = {"sample": seconds["sample"] / run.threads, "fetch": seconds["fetch"]}
    pace["copy"] = seconds["copy"] / (run.threads if run.reads_in_place else 1)
    stage = max(pace, key=pace.__getitem__)
    each = f"{milliseconds(seconds[stage] / run.steps)} a batch"
    is_paging = run.page_faults * _FAULT_SECONDS > seconds[stage] / 10
    if run.epoch_start_seconds > 0.75 * seconds["wait"] and pace[stage] < seconds["compute"]:
        cause = f"the first batch of each {run.steps_per_epoch}-step epoch, which nothing overlaps"
        return "wait", cause, "lower --batch-size, or profile a larger dataset"
    if stage == "sample" and is_paging:
        return stage, f"sampling, which pages the graph in from the disk ({each})", _more(run)
    if stage == "sample":
        return stage, f"sampling ({each})", "lower --fanout, or use more cores"
    if stage == "copy":
        remedy = "raise --batch-size" if run.gpu_use is None else "use --placement uva or gpu"
        return stage, f"batches to be assembled and copied ({each})", remedy
    if run.placement == "mmap" and is_paging:
        cause = f"page faults, which read {rate(run.disk_bytes_per_second)}{_of_limit(run)}"
        return stage, cause, "use --placement disk"
    stage = "read" if seconds["read"] > seconds["fetch"] / 2 else stage
    if run.overlap_seconds < _LITTLE_OVERLAP * min(seconds["fetch"], seconds["compute"]):
        cause = (
            f"features, since {size(run.budget_bytes)} leaves no room to fetch while it computes"
        )
        return stage, cause, "raise --memory, or lower --batch-size"
    if stage == "read":
        return stage, *_slow_disk(run)
    if run.gpu_use is not None and run.placement in ("memory", "mmap"):
        return stage, f"rows to be gathered on the host ({each})", "use --placement uva or gpu"
    return stage, f"rows to be gathered ({each})", "lower --fanout, or use narrower --features"


def _slow_disk(run: Run) -> tuple[str, str]:
    reading, limit = run.reading_bytes_per_second or 0, run.disk_limit_bytes_per_second
    cause = (
        f"the disk, which reads {rate(reading)}{_of_limit(run)} "
        f"while the cache serves {share(run.cache_hit_rate)} of the rows"
    )
    if limit and reading < _NEAR_LIMIT * limit:
        return cause, "raise --memory, or free the cores and the disk of other work"
    return cause, "raise --memory, or use narrower --features or a faster disk"


def _of_limit(run: Run) -> str:
    limit = run.disk_limit_bytes_per_second
    return f" of a possible {rate(limit)}" if limit else ""


def _more(run: Run) -> str:
    return "raise --memory" if run.placement == "disk" else "use --placement disk"


def comparison(runs: Sequence[Run]) -> str | None:
    """Return a sentence on which of several placements is fastest."""
    if len(runs) < 2:
        return None
    ranked = sorted(runs, key=lambda run: run.step_seconds)
    ratios = [(run, run.step_seconds / ranked[0].step_seconds) for run in ranked]
    level = [run for run, ratio in ratios if ratio < _NOISE]
    sentence = f"Fastest: {' and '.join(run.placement for run in level)}"
    if len(level) > 1:
        sentence += f", within {share(_NOISE - 1)} of each other"
    for run, ratio in ratios[len(level) :]:
        sentence += f"; {run.placement} takes {ratio:.1f}x as long"
    kept = [run for run in ranked if not run.ignores_budget]
    if kept and all(run.ignores_budget for run in level):
        sentence += f"; within the memory budget, choose {kept[0].placement}"
    return f"{sentence}."


def notes(profile: Profile) -> list[str]:
    """Return what a reader must know before trusting the figures."""
    found = [f"{name} did not run. {why}" for name, why in profile.failed.items()]
    for run in profile.runs:
        name = run.placement
        if run.reason != "as asked":
            found.append(f"auto chose {name}, since {run.reason}.")
        if run.reads_in_place:
            found.append(f"{name}: the model reads rows in place, so fetching is part of compute.")
        if run.ignores_budget:
            where = "the system's page cache" if name == "mmap" else "memory"
            found.append(
                f"{name} held more than the budget of {size(run.budget_bytes)} in {where}, "
                "so its figures do not show what that budget allows."
            )
        if not run.is_warm:
            found.append(
                f"{name}: the cache was still filling, so later steps may be faster. "
                "Raise --warmup."
            )
        if name in ("disk", "mmap") and run.disk_limit_bytes_per_second is None:
            found.append(f"{name}: these files cannot be read uncached, so no limit was measured.")
    return found
