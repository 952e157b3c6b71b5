"""`SearchCV`: any scikit-learn estimator, on the same studies, actors and log as the roster."""
