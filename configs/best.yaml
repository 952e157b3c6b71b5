# The best model that the time and the cores allow: boosters and networks, until more stop helping.
hpo: {provider: ml4_optuna, num_trials: 120, patience_trials: 30, parallel_trials: 16, portfolio: 5, finalists: 12}
roster:
  models: ["GBM:gbdt", "MLP", "XGB:gbtree", "CAT:symmetric"]
engine: {time_limit: 14400, num_bag_folds: auto}
split: {out_of_fold: true}
