# No search: fit three boosters at their defaults and ship the best one.
engine: {time_limit: 3600, num_bag_folds: 0, weighted_ensemble: false}
