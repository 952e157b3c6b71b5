# Search six booster variants, then bag and blend the winners.
hpo: {provider: ml4_optuna, num_trials: 60, parallel_trials: 16}
roster:
  models: ["GBM:gbdt", "GBM:dart", "GBM:rf", "CAT:symmetric", "CAT:lossguide", "XGB:gbtree"]
engine: {time_limit: 10800, num_bag_folds: 5}
