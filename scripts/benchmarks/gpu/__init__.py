"""The GPU path: its batches against the CPU's, and its speed."""
