"""One YAML file per preset."""
