"""Give a dataset the text and years of the source records with its MAG ids (docs/attaching.md)."""

from igb.pipelines.attach.pipeline import attach

__all__ = ["attach"]
