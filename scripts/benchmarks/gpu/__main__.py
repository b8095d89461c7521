import argparse
import sys
import time

import torch

from benchmarks import harness
from benchmarks.gpu import checks, speed
from igb.loaders.cuda.card import is_simulated
from igb.pipelines.synth.graph import synth_graph

GATHER_TARGET, BATCH_TARGET = 0.8, 5


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench gpu")
    parser.add_argument("--papers", type=int, default=1_000_000, help="of the timed graph")
    papers, started, real = parser.parse_args().papers, time.monotonic(), not is_simulated()
    if real and not torch.cuda.is_available():
        sys.exit(
            f"torch {torch.__version__} finds no CUDA GPU. "
            "NUMBA_ENABLE_CUDASIM=1 rehearses this benchmark at a toy size."
        )
    gpu = torch.cuda.get_device_name() if real else "SIMULATOR, so the times mean nothing"
    print(f"{gpu}; {harness.machine()}; torch {torch.__version__}; synthetic graphs")
    with harness.scratch() as folder:

        def graph(name: str, size: int, width: int, heterogeneous: bool = False):
            size, width = (size, width) if real else (200, 2)
            return synth_graph(folder / name, None, size, heterogeneous, width=width)

        graphs = {"IGB": graph("igb", 50_000, 256), "IGBH": graph("igbh", 20_000, 100, True)}
        shape = ([[10, 15], [-1], [40]], 256, 8) if real else ([[1]], 2, 1)
        rows = checks.check(graphs, *shape)
        header = ["Graph", "Adapter", "Fan-out", *checks.WAYS]
        harness.print_table("Batches beside the CPU's", header, rows)

        timed = graph("timed", papers, 1024)
        rates = speed.gather_rates(timed, *((min(65_536, papers), 20) if real else (4, 1)))
        share = rates["UVA gather"] / rates["pinned copy"]
        harness.print_table(
            "Host to GPU, GB/s",
            [*rates, "Share", f"Target of {GATHER_TARGET:.0%}"],
            [[*rates.values(), f"{share:.0%}", "met" if share >= GATHER_TARGET else "missed"]],
        )
        ms = speed.batch_times(timed, *((1024, 50) if real else (1, 1)))
        host = next(iter(ms.values()))
        harness.print_table(
            f"Batches of 1,024 seeds at fan-out {speed.FANOUT}",
            ["Contender", "ms", "Gain", f"Target of {BATCH_TARGET}x"],
            [
                [name, own, f"{host / own:.1f}x", verdict(name, host / own)]
                for name, own in ms.items()
            ],
        )
    print(f"\nThe run took {time.monotonic() - started:.0f} s.")
    if any("DIFFERENT" in row for row in rows):
        sys.exit("Some batches differ from the CPU's.")


def verdict(name: str, gain: float) -> str:
    return "" if "uva" not in name else "met" if gain >= BATCH_TARGET else "missed"


if __name__ == "__main__":
    main()
