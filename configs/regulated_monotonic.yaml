# One tuned booster that obeys the roster.monotone_constraints that you set.
hpo: {provider: ml4_optuna, num_trials: 60}
roster: {models: ["GBM:gbdt"]}
engine: {time_limit: 3600, num_bag_folds: 0, weighted_ensemble: false}
