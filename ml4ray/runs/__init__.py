"""Writing a run folder: its layout, lock, log, fingerprint and record."""
