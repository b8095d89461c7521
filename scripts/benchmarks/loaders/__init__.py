"""Our loaders beside DGL's DataLoader, GraphBolt and PyG with pyg-lib."""
