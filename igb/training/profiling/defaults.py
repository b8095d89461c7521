"""Apart from the rest, so that the command's help loads nothing heavy."""

STEPS = 30
MOST_STEPS = 100_000
WARMUP_SECONDS = 30.0
