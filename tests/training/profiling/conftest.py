from dataclasses import replace

import pytest

from igb.loaders.meter import Span
from igb.training import Settings
from igb.training.profiling import Profile, Run, disk
from igb.training.profiling.result import STAGES

GIB = 2**30


@pytest.fixture(autouse=True)
def short_probe(monkeypatch):
    monkeypatch.setattr(disk, "SECONDS", 0)


@pytest.fixture
def made_up_run():
    """Return ten made-up steps from the disk. Keywords set fields, or a stage's seconds."""

    def make(**changes):
        seconds = dict.fromkeys(STAGES, 0.0) | {"compute": 1.0}
        seconds |= {stage: changes.pop(stage) for stage in STAGES if stage in changes}
        run = Run(
            placement="disk",
            reason="as asked",
            budget_bytes=GIB,
            data_bytes=4 * GIB,
            reads_in_place=False,
            threads=4,
            steps=10,
            steps_per_epoch=500,
            epochs=3,
            setup_seconds=1.0,
            warmup_steps=9,
            warmup_seconds=2.0,
            is_warm=True,
            seconds=seconds,
            overlap_seconds=min(seconds["fetch"], seconds["compute"]),
            epoch_start_seconds=0.0,
            rows=1000,
            bytes=4096_000,
            cache_hits=400,
            page_faults=0,
            disk_bytes=2 * GIB,
            disk_limit_bytes_per_second=GIB,
            base_memory_bytes=GIB,
            peak_memory_bytes=2 * GIB,
            peak_gpu_memory_bytes=None,
            spans=[Span("wait", "model", 0, 0.1), Span("compute", "model", 0.1, 0.2)],
        )
        return replace(run, **changes)

    return make


@pytest.fixture
def made_up_profile(made_up_run):
    def make(*runs, dataset="ds", synthetic=False, failed=None):
        return Profile(
            dataset=dataset,
            synthetic=synthetic,
            settings=Settings(),
            machine={"system": "Linux x86_64", "cores": 4, "memory_bytes": 8 * GIB},
            runs=list(runs) or [made_up_run()],
            failed=failed or {},
        )

    return make
