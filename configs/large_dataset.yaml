# A short search and no bagging, for tables of millions of rows.
hpo: {provider: ml4_optuna, num_trials: 15, startup_trials: 7, parallel_trials: 8, portfolio: 1}
engine: {time_limit: 3600, num_bag_folds: 0}
