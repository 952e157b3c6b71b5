name: XGB:gbtree
title: XGBoost
summary: XGBoost's plain gradient boosting, on one-hot categories.
extends: [_scale_pos_weight]
model: ml4ray.models.xgboost:XGBoost
requires: xgboost
tasks: [binary, multiclass, regression, quantile]
monotone: true
cuda: true
fixed:
  seed: {derive: seed}
  ag.monotone: {derive: monotone, when: monotone}
parameters:
  learning_rate: {range: [1.0e-3, 0.5], log: true}
  max_depth: {int_range: [2, 12], capped: [2, 6], focus: [3, 8]}
  min_child_weight:
    range: [0.01, 300]
    log: true
    focus: [0.1, 10]
    why: It sums hessians, which are small for a classifier; good values are mostly below 5.
  colsample_bytree: {range: [0.3, 1], focus: [0.4, 1]}
  colsample_bynode: {range: [0.3, 1], focus: [0.5, 1]}
  subsample:
    range: [0.6, 1]
    why: Published tuned defaults and AutoGluon's portfolio all sample rows.
  reg_alpha: {range: [1.0e-4, 5], log: true, focus: [1.0e-3, 3]}
  reg_lambda: {range: [1.0e-2, 30], log: true, focus: [0.5, 20]}
  grow_policy: {choices: [depthwise, lossguide]}
  max_leaves:
    int_range: [6, 256]
    focus: [6, 48]
    log: true
    when: grow_policy == 'lossguide'
    why: Without a limit on leaves, both policies grow the same tree.
screening:
  cheap: {learning_rate: 0.1, max_bin: 64}
  full:
    ag.early_stop: [adaptive, {adaptive_rate: 0.15, adaptive_offset: 25}]
    n_estimators: 1500
  portfolio_rate: min(0.25, 0.08 * (rows * trees / 3000) ** 0.3)
  ship_rate: [0.025, 0.2]
  ship_rounds: 400
  round_cost: rows * max_depth + 100 * min(2 ** max_depth, max_leaves or 4096)
warm_starts:
  # Small trees, which err elsewhere than LightGBM's larger ones do.
  - {max_depth: 4, min_child_weight: 1, subsample: 0.8, colsample_bytree: 0.6,
     colsample_bynode: 0.8, reg_alpha: 1.0e-4, reg_lambda: 5, grow_policy: depthwise}
  # Deep trees, for labels with little noise.
  - {max_depth: 7, min_child_weight: 0.5, subsample: 0.8, colsample_bytree: 0.7,
     colsample_bynode: 0.6, reg_alpha: 1.0e-4, reg_lambda: 1, grow_policy: depthwise}
  # Shallow trees, for noisy labels.
  - {max_depth: 2, min_child_weight: 2, subsample: 0.8, colsample_bytree: 0.6,
     colsample_bynode: 0.7, reg_lambda: 10, grow_policy: depthwise}
  # Few leaves at any depth, for small tables.
  - {max_depth: 10, grow_policy: lossguide, max_leaves: 10, min_child_weight: 0.5, subsample: 0.85,
     colsample_bytree: 0.9, colsample_bynode: 0.6, reg_lambda: 3}
