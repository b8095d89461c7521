import pytest

from igb.training.profiling.verdict import bottleneck, comparison, notes

GIB = 2**30
MAPPED = {"placement": "mmap", "cache_hits": None}


@pytest.mark.parametrize(
    ("measured", "stage", "words"),
    [
        ({"fetch": 0.95, "read": 0.9, "sample": 3, "wait": 0.02}, "compute", "--device cuda"),
        ({"fetch": 2.2, "read": 2, "wait": 1.2}, "read", "a faster disk"),
        ({"fetch": 9, "read": 8, "wait": 8}, "read", "256 MiB/s of a possible 1,024 MiB/s"),
        ({"fetch": 9, "read": 8, "wait": 8}, "read", "other work"),
        ({"fetch": 0.5, "read": 0.4, "wait": 0.5, "overlap_seconds": 0}, "read", "no room"),
        ({"fetch": 2, "sample": 6, "wait": 1}, "fetch", "gathered"),
        ({"fetch": 2, "sample": 12, "wait": 2}, "sample", "more cores"),
        ({"sample": 12, "wait": 2, "page_faults": 10**5}, "sample", "raise --memory"),
        ({"fetch": 9, "wait": 8, "page_faults": 10**5} | MAPPED, "fetch", "--placement disk"),
        ({"fetch": 2, "wait": 1, "peak_gpu_memory_bytes": 1} | MAPPED, "fetch", "uva"),
        ({"fetch": 2, "wait": 1, "placement": "uva"}, "fetch", "--placement gpu"),
        ({"copy": 2, "wait": 1}, "copy", "--batch-size"),
        ({"fetch": 0.6, "wait": 0.3, "epoch_start_seconds": 0.3}, "wait", "first batch"),
    ],
)
def test_the_bottleneck_follows_from_the_measurements(made_up_run, measured, stage, words):
    found = bottleneck(made_up_run(**measured))
    assert found.stage == stage
    assert words in found.sentence


def test_a_gpu_is_not_told_to_use_a_gpu(made_up_run):
    run = made_up_run(compute=0.9, wait=0.1, peak_gpu_memory_bytes=GIB)
    assert run.gpu_use == pytest.approx(0.9)
    assert "cuda" not in bottleneck(run).sentence


def test_a_winner_that_broke_the_budget_is_not_recommended(made_up_run, made_up_profile):
    runs = made_up_run(wait=2), made_up_run(peak_memory_bytes=5 * GIB, **MAPPED)
    assert comparison(runs) == (
        "Fastest: mmap; disk takes 3.0x as long; within the memory budget, choose disk."
    )
    (note,) = notes(made_up_profile(*runs))
    assert "page cache" in note


def test_a_small_difference_names_no_winner(made_up_run):
    assert "within 10%" in comparison([made_up_run(), made_up_run(wait=0.05, **MAPPED)])
    assert comparison([made_up_run()]) is None


def test_notes_tell_of_a_cold_cache_and_a_missing_run(made_up_run, made_up_profile):
    found = notes(made_up_profile(made_up_run(is_warm=False), failed={"uva": "No GPU."}))
    assert found[0] == "uva did not run. No GPU."
    assert "--warmup" in found[1]
