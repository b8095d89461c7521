"""The `disk` placement beside PyG and DGL over mapped .npy files, and beside fio."""
