"""The benchmarks that scripts/bench runs, a package each."""
