"""A `SearchCV` described by `preprocessing` and `modeling` blocks, and run into a run folder."""
