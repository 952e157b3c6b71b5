"""Each input column's contribution to each prediction."""
