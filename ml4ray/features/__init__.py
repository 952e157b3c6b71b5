"""From typed columns to the features that models get."""
