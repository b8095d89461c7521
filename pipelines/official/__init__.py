"""The official IGB release: read it in place, import it, or download it (docs/downloading.md)."""
