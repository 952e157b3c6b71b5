"""The command that scores a run on new labelled rows."""
