# Search three boosters, and blend the best of their fits.
hpo: {provider: ml4_optuna, num_trials: 60}
engine: {time_limit: 7200, num_bag_folds: auto}
split: {out_of_fold: true}
