"""The steps of a roster run, which `running` puts in order. Only they see its `Problem`."""
