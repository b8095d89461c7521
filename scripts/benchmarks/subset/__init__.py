"""igb subset on a synthetic graph: its time, its memory and how near it stays to the parent."""
