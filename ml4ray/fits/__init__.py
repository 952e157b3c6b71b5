"""The records of a fit, which pass between studies, workers, the log and the reports."""
