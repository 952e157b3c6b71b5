name: GBM:rf
title: LightGBMForest
summary: LightGBM's random forest. It keeps all its trees, as stopping early would keep a lucky few.
extends: [gbm_gbdt]
fixed:
  boosting_type: {value: rf}
  num_boost_round: {value: 150}
  bagging_freq: {value: 1}
  bagging_fraction: {value: 0.7}
  ag.early_stop: {value: null}
parameters:
  learning_rate: null  # a forest averages its trees, so the rate changes nothing
  leaf_fraction: {range: [0, 1], focus: [0.4, 1], auxiliary: true, why: A forest needs large trees.}
  path_smooth: null
  column_pairs: null
  crosses: null
  feature_fraction: {range: [0.2, 1], focus: [0.6, 1]}
  feature_fraction_bynode: {range: [0.2, 1]}
  bagging_freq: {int_range: [1, 5], focus: [1, 1], why: This mode needs row sampling.}
  bagging_fraction: {range: [0.4, 0.95]}
screening: null
warm_starts:
  - {max_depth: 10, leaf_fraction: 0.8, min_data_in_leaf: 5, feature_fraction: 1,
     feature_fraction_bynode: 0.4, bagging_fraction: 0.63, extra_trees: false}
