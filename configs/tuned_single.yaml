# Search three boosters and ship the best one.
hpo: {provider: ml4_optuna, num_trials: 60}
engine: {time_limit: 3600, num_bag_folds: 0, weighted_ensemble: false}
