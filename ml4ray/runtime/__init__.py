"""The Ray session, both actors and the fit task: thin shells around `ml4ray.search`."""
