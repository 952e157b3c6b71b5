# No search: a broad roster, bagged and stacked on every row, scored out of fold.
roster:
  models: ["GBM:gbdt", "GBM:extra", "XGB:gbtree", "CAT:symmetric", "RF", "XT", "LR"]
engine: {time_limit: 7200, num_bag_folds: 8, num_stack_levels: 1, refit_full: false}
