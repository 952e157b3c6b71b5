name: GBM:dart
title: LightGBMDart
summary: LightGBM with dropout of trees. Later rounds rescale earlier trees, so it never stops early.
extends: [gbm_gbdt]
trial_multiplier: 0.5
fixed:
  boosting_type: {value: dart}
  num_boost_round: {value: 200}
  learning_rate: {value: 0.1, why: The default of 0.05 is still far from converged at 200 rounds.}
  ag.early_stop: {value: null}
parameters:
  learning_rate: {range: [0.01, 0.2], log: true, focus: [0.08, 0.2]}
  drop_rate: {range: [0.01, 0.3], log: true, focus: [0.01, 0.1]}
  skip_drop: {range: [0.2, 0.9], focus: [0.5, 0.9]}
  max_drop: {int_range: [2, 50], log: true, focus: [2, 20]}
  xgboost_dart_mode: {choices: [false, true]}
  uniform_drop: {choices: [false, true]}
  column_pairs: null
  crosses: null
screening: null
