name: GBM:gbdt
title: LightGBM
summary: LightGBM's plain gradient boosting.
extends: [_scale_pos_weight]
model: ml4ray.models.lightgbm:LightGBM
requires: lightgbm
tasks: [binary, multiclass, regression, quantile]
monotone: true
fixed:
  seed: {derive: seed}
  ag.monotone: {derive: monotone, when: monotone}
parameters:
  learning_rate: {range: [0.01, 0.2], log: true}
  max_depth: {int_range: [2, 10], capped: [2, 6], capped_default: 6, focus: [4, 10]}
  leaf_fraction:
    range: [0, 1]
    focus: [0, 0.6]
    auxiliary: true
    why: Grouped TPE keeps the first range that it sees, so it draws this and not num_leaves.
  num_leaves:
    derive: round(4 * (min(512, 2 ** max_depth if max_depth > 0 else 512) / 4) ** leaf_fraction)
    why: From 4, as small tables do best with few leaves, to what the depth allows. At most 512, so that the model stays servable.
  min_data_in_leaf: {int_range: [4, 100], log: true, focus: [4, 40], why: No leaf holds a lone row.}
  lambda_l1: {range: [1.0e-8, 3], log: true, focus: [1.0e-3, 1]}
  lambda_l2: {range: [1.0e-8, 30], log: true, focus: [0.1, 20], why: Noisy labels gain from values above 3.}
  path_smooth:
    range: [0.01, 100]
    log: true
    focus: [0.3, 20]
    why: It shrinks a small leaf towards its parent, which helps on small tables.
  feature_fraction:
    range: [0.3, 1]
    focus: [0.5, 1]
    why: AutoGluon's best portfolio entries sample 40% to 60% of the columns.
  feature_fraction_bynode: {range: [0.3, 1], focus: [0.5, 1]}
  bagging_freq: {int_range: [0, 5], focus: [1, 1], why: 0 turns row sampling off.}
  bagging_fraction: {range: [0.6, 1], focus: [0.7, 1], when: bagging_freq > 0}
  min_gain_to_split: {range: [1.0e-6, 1], log: true, focus: [1.0e-6, 1.0e-4]}
  extra_trees:
    choices: [false, true]
    why: Random thresholds suit noisy labels, and half of AutoGluon's portfolio uses them.
  cat_l2: {range: [1.0e-8, 100], focus: [0.1, 30], when: has_categories}
  cat_smooth: {range: [1.0e-8, 100], focus: [1, 70], when: has_categories}
  max_cat_to_onehot:
    int_range: [4, 100]
    log: true
    focus: [8, 70]
    when: has_categories
    why: Splitting one level off at a time overfits less than sorting the levels by the label.
  column_pairs:
    choices: [0, 16, 32]
    capped: [0]
    focus: [0, 16]
    when: may_pair and not monotone and (rows <= 100000 or sampled)
    why: ml4ray's own. It adds sums, differences, products and ratios of columns, which trees learn slowly.
  target_means:
    choices: [true, false]
    capped: [false]
    focus: [true]
    when: many_levels and not monotone
    why: ml4ray's own. It replaces a category of 64 levels or more by the label's mean in each, as trees overfit so many.
  crosses:
    choices: [0, 6]
    capped: [0]
    focus: [0]
    when: may_cross and not monotone and rows <= 100000
    why: ml4ray's own. It adds the label's mean by pairs of categories or binned numbers.
  feature_pre_filter: {value: false, why: One binned dataset serves every min_data_in_leaf.}
screening:
  all_rows: {target_means: true}  # a sample has too few rows of each level to show their worth
  cheap: {learning_rate: 0.1, max_bin: 63}
  full:
    ag.early_stop: [adaptive, {adaptive_rate: 0.15, adaptive_offset: 25}]
    num_boost_round: 2500
  portfolio_rate: min(0.15, 0.05 * (rows * trees / 3000) ** 0.3)
  ship_rate: [0.02, 0.12]
  ship_rounds: 500
  round_cost: rows * log2(num_leaves) + 250 * num_leaves
warm_starts:
  # Larger trees, on the table's own columns. It leads, as it needs the fewest rounds.
  - {max_depth: 10, leaf_fraction: 0.47, min_data_in_leaf: 8, feature_fraction: 0.5,
     extra_trees: false, column_pairs: 0, <<: &usual {lambda_l1: 0.1, lambda_l2: 1,
     path_smooth: 0.01, feature_fraction_bynode: 1, bagging_fraction: 0.85, cat_l2: 5,
     cat_smooth: 30, max_cat_to_onehot: 20}}
  # Random thresholds over many added columns: slow, but the best setting on most tuning datasets.
  - {max_depth: 10, leaf_fraction: 0.33, min_data_in_leaf: 5, feature_fraction: 0.4,
     extra_trees: true, column_pairs: 32, <<: *usual}
  # Few leaves, with crosses, for noisy labels.
  - {max_depth: 8, leaf_fraction: 0.17, min_data_in_leaf: 8, feature_fraction: 0.5, path_smooth: 3,
     extra_trees: false, column_pairs: 0, crosses: 6, <<: *usual}
  # The same with pairs, for small tables.
  - {max_depth: 8, leaf_fraction: 0.17, min_data_in_leaf: 8, feature_fraction: 0.5, path_smooth: 3,
     extra_trees: false, column_pairs: 16, <<: *usual}
  # An entry of AutoGluon's portfolio, fitted into these ranges.
  - {max_depth: 10, leaf_fraction: 0.47, min_data_in_leaf: 4, feature_fraction: 0.46,
     extra_trees: true, column_pairs: 16, target_means: false, <<: *usual}
