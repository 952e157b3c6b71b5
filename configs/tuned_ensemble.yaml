# Search three boosters, then bag and blend the winners.
hpo: {provider: ml4_optuna, num_trials: 60}
engine: {time_limit: 7200, num_bag_folds: 5}
