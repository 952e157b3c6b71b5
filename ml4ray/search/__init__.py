"""Which fits to ask for: spaces, samplers, pruners and studies. No Ray needs to run."""
