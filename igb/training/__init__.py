"""Models, and one trainer for PyG and DGL."""
