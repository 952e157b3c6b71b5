"""AutoGluon's fit of the winners on the head, and its evaluation on the holdout."""
