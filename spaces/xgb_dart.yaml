name: XGB:dart
title: XGBoostDart
summary: XGBoost with dropout of trees. Later rounds rescale earlier trees, so it never stops early.
extends: [xgb_gbtree]
trial_multiplier: 0.5
fixed:
  booster: {value: dart}
  n_estimators: {value: 100, why: Each round predicts with every tree so far.}
  ag.early_stop: {value: null}
parameters:
  learning_rate: {range: [1.0e-3, 0.5], log: true, focus: [0.08, 0.3]}
  sample_type: {choices: [uniform, weighted]}
  normalize_type: {choices: [tree, forest]}
  rate_drop: {range: [0.01, 0.3], log: true, focus: [0.01, 0.1]}
  skip_drop: {range: [0.2, 0.9], focus: [0.5, 0.9]}
  one_drop: {choices: [0, 1]}
screening: null
