"""Build a dataset from the dumps of MAG, Semantic Scholar and OpenAlex (docs/building.md)."""

from igb.pipelines.build.pipeline import build

__all__ = ["build"]
