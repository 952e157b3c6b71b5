# Search small boosters only and ship the best one, for fast predictions. It always exports to ONNX.
hpo: {provider: ml4_optuna, num_trials: 60, space_tier: capacity_capped}
roster:
  models: ["GBM:gbdt", "XGB:gbtree"]  # CatBoost's categories have no ONNX form
engine: {time_limit: 3600, num_bag_folds: 0, weighted_ensemble: false}
