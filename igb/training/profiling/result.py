"""What profiling measures. docs/profiling.md describes each figure."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Final

from igb.loaders.meter import Span
from igb.training.settings import Settings

STAGES: Final = {
    "sample": "Sampling",
    "fetch": "Fetching features",
    "read": "Reading the disk",
    "copy": "Copying",
    "compute": "Computing",
    "wait": "Waiting for a batch",
}


@dataclass(frozen=True, kw_only=True)
class Run:
    """The timed steps of one placement. Seconds and counts are totals over those steps."""

    placement: str
    reason: str
    budget_bytes: int
    data_bytes: int
    reads_in_place: bool
    threads: int
    steps: int
    steps_per_epoch: int
    epochs: int
    setup_seconds: float
    warmup_steps: int
    warmup_seconds: float
    is_warm: bool
    seconds: dict[str, float]
    """By stage. Compute and wait make up the wall time; the others run beside them."""
    overlap_seconds: float
    """Of fetching, while the model computed."""
    epoch_start_seconds: float
    """Of waiting, for the first batch of an epoch."""
    rows: int
    bytes: int
    cache_hits: int | None
    page_faults: int
    disk_bytes: int
    disk_limit_bytes_per_second: float | None
    base_memory_bytes: int
    peak_memory_bytes: int
    peak_gpu_memory_bytes: int | None
    spans: list[Span] = field(default_factory=list, repr=False)
    """In seconds from the start of the first timed step."""

    @property
    def wall_seconds(self) -> float:
        return self.seconds["compute"] + self.seconds["wait"]

    @property
    def step_seconds(self) -> float:
        return self.wall_seconds / self.steps

    @property
    def epoch_seconds(self) -> float:
        """Projected, without validation."""
        return self.step_seconds * self.steps_per_epoch

    @property
    def wait_share(self) -> float:
        return self.seconds["wait"] / self.wall_seconds

    @property
    def cache_hit_rate(self) -> float | None:
        return None if self.cache_hits is None else self.cache_hits / self.rows

    @property
    def disk_bytes_per_second(self) -> float:
        return self.disk_bytes / self.wall_seconds

    @property
    def reading_bytes_per_second(self) -> float | None:
        """The disk's rate while the loader had reads under way."""
        return self.disk_bytes / self.seconds["read"] if self.seconds["read"] else None

    @property
    def gpu_use(self) -> float | None:
        """The share of the wall time in which the GPU had a step to work on."""
        return None if self.peak_gpu_memory_bytes is None else 1 - self.wait_share

    @property
    def ignores_budget(self) -> bool:
        """Whether the placement held more data than its budget, as those without a cache may."""
        held = min(self.data_bytes, self.peak_memory_bytes - self.base_memory_bytes)
        return self.placement in ("memory", "mmap", "uva") and held > self.budget_bytes

    def as_dict(self) -> dict[str, Any]:
        """Return the figures, measured and derived, ready for JSON."""
        derived = [name for name, value in vars(Run).items() if isinstance(value, property)]
        measured = [each.name for each in fields(self) if each.name != "spans"]
        return {name: getattr(self, name) for name in measured + derived}


@dataclass(frozen=True, kw_only=True)
class Profile:
    """One run for each placement, on the same batches."""

    dataset: str
    synthetic: bool
    settings: Settings
    machine: dict[str, Any]
    runs: list[Run]
    failed: dict[str, str]
    """Why each placement without a run has none."""

    def as_dict(self) -> dict[str, Any]:
        """Return everything but the spans, ready for JSON. `seconds` is the first run's."""
        from igb.training.profiling.verdict import bottleneck, comparison, notes

        return {
            "dataset": self.dataset,
            "synthetic": self.synthetic,
            "settings": asdict(self.settings),
            "machine": self.machine,
            "seconds": self.runs[0].seconds,
            "runs": [run.as_dict() | {"bottleneck": asdict(bottleneck(run))} for run in self.runs],
            "failed": self.failed,
            "comparison": comparison(self.runs),
            "notes": notes(self),
        }
