# No search: bag and blend three boosters at their defaults.
engine: {time_limit: 3600, num_bag_folds: 5}
