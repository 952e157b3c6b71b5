"""Tables larger than the head: their sample, their shards and the fits on them."""
