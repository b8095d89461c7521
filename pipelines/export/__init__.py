"""Write a dataset in the layouts that other tools read (docs/migrating.md)."""

from igb.pipelines.export.pipeline import export

__all__ = ["export"]
