# Search six booster variants, and blend the best of their fits.
hpo: {provider: ml4_optuna, num_trials: 60, parallel_trials: 16, finalists: 2}
roster:
  models: ["GBM:gbdt", "GBM:dart", "GBM:rf", "CAT:symmetric", "CAT:lossguide", "XGB:gbtree"]
engine: {time_limit: 10800, num_bag_folds: auto}
split: {out_of_fold: true}
