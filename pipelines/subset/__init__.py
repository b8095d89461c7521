"""Cut a smaller dataset that keeps its parent's homophily and class shares (docs/subsets.md)."""

from igb.pipelines.subset.pipeline import subset

__all__ = ["subset"]
