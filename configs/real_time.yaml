# Search small boosters only and ship the best one, for fast predictions.
hpo: {provider: ml4_optuna, num_trials: 60, space_tier: capacity_capped}
engine: {time_limit: 3600, num_bag_folds: 0, weighted_ensemble: false}
