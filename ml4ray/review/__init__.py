"""Judging a model on labelled rows: scores, segments, drift and comparisons."""
