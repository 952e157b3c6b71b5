"""The run folder: its layout, lease, log and fingerprints."""
