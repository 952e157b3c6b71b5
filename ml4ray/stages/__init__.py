"""The stages of a run, which `ml4ray.pipeline` puts in order."""
