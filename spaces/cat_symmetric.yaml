name: CAT:symmetric
title: CatBoost
summary: CatBoost with oblivious trees.
extends: [_imbalance]
model: ml4ray.models.catboost:CatBoost
requires: catboost
tasks: [binary, multiclass, regression, quantile]
monotone: true
cuda: true
gpu:
  monotone: false
  quantiles: false
  lacks: [rsm, colsample_bylevel, monotone_constraints, posterior_sampling,
          model_shrink_rate, model_shrink_mode, sampling_frequency]
  changes:
    parameters:
      rsm: null
      bootstrap_type:
        choices: [Bernoulli, Bayesian, MVS]
        focus: [Bernoulli, MVS]
        only: {MVS: task != 'multiclass'}
fixed:
  random_seed: {derive: seed}
  leaf_estimation_backtracking:
    value: "No"
    why: Backtracking compares sums that round differently by thread count, and so changes the model.
  ag.monotone: {derive: monotone, when: monotone}
parameters:
  auto_class_weights: {value: Balanced, when: imbalance == 'native_class_weight'}
  learning_rate: {range: [0.01, 0.3], log: true}
  depth: {int_range: [2, 12], capped: [2, 6], focus: [4, 7]}
  l2_leaf_reg: {range: [1.0e-5, 50], log: true, focus: [0.3, 20]}
  random_strength: {range: [1.0e-3, 20], log: true, focus: [0.1, 3]}
  rsm: {range: [0.6, 1]}
  border_count: {choices: [32, 64, 128, 254]}
  one_hot_max_size:
    int_range: [2, 200]
    log: true
    focus: [10, 100]
    when: has_categories
    why: It reaches down to CatBoost's default of 2.
  leaf_estimation_iterations:
    int_range: [1, 10]
    log: true
    focus: [1, 2]
    why: Always set, because CatBoost's default changes with the number of rounds of the refit.
  bootstrap_type:
    choices: [Bernoulli, Bayesian, MVS]
    focus: [Bernoulli, MVS]
    why: MVS runs on all three tasks.
  subsample: {range: [0.6, 1], when: bootstrap_type != 'Bayesian'}
  bagging_temperature: {range: [0, 10], when: bootstrap_type == 'Bayesian'}
screening:
  cheap: {learning_rate: 0.15, border_count: 32, max_ctr_complexity: 1}
  ship: {border_count: 128}
  full:
    ag.early_stop: [adaptive, {adaptive_rate: 0.15, adaptive_offset: 25}]
    iterations: 1500
    max_ctr_complexity: 1
  portfolio_rate: min(0.3, 0.1 * (rows * trees / 3000) ** 0.3)
  ship_rate: [0.05, 0.25]
  ship_rounds: 400
  round_cost: rows * (depth + leaf_estimation_iterations) + (border_count or 254) * 2 ** depth
warm_starts:
  # Close to CatBoost's defaults, with small categories one-hot encoded, which is far cheaper.
  - {depth: 6, l2_leaf_reg: 3, random_strength: 1, rsm: 0.6,
     one_hot_max_size: 50, leaf_estimation_iterations: 1, bootstrap_type: MVS, subsample: 0.8}
  # Shallow trees, for noisy labels.
  - {depth: 4, l2_leaf_reg: 3, random_strength: 1, rsm: 0.6,
     one_hot_max_size: 50, leaf_estimation_iterations: 1}
  # An entry of AutoGluon's portfolio.
  - {depth: 7, l2_leaf_reg: 2, random_strength: 1, rsm: 0.88,
     one_hot_max_size: 23, leaf_estimation_iterations: 2, subsample: 0.81}
