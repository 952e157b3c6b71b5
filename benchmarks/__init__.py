"""Timings of ml4ray beside its peers. See docs/benchmarks.md."""
