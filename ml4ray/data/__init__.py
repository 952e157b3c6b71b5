"""Reading tables, and typing their columns and labels."""
