"""Everything that makes or changes a dataset."""
