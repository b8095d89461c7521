"""Download and import, against a single stream and a plain copy."""
