name: GBM:extra
title: LightGBMExtra
summary: LightGBM with random thresholds, at fixed values from AutoGluon's portfolio.
model: ml4ray.models.lightgbm:LightGBM
requires: lightgbm
tasks: [binary, multiclass, regression, quantile]
fixed:
  seed: {derive: seed}
  extra_trees: {value: true}
  learning_rate: {value: 0.018}
  num_leaves: {value: 39}
  min_data_in_leaf: {value: 3}
  feature_fraction: {value: 0.46}
  bagging_fraction: {value: 0.88}
  bagging_freq: {value: 1}
  lambda_l1: {value: 0.24}
  lambda_l2: {value: 0.35}
  max_cat_to_onehot: {value: 16}
