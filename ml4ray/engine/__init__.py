"""The AutoGluon fit of the winners, and what the holdout is used for."""
