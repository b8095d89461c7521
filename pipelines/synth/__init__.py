"""Seeded synthetic data: ready datasets, and source dumps to build one from."""
