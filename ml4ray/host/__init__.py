"""This process's surroundings: memory, temporary folders, logging, imports and versions."""
