"""Stream a dataset into training: `igb.loaders.pyg` and `igb.loaders.dgl`."""
