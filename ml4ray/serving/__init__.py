"""Opening a finished run and predicting with it. Nothing here imports Ray."""
