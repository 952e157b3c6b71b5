"""One YAML file per roster spec."""
