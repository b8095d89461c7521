"""The `disk` placement: direct reads, many at a time, behind a cache that sees ahead."""
