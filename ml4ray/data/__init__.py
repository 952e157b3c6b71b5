"""Reading tables, column types, labels and the split policy."""
