name: ebm
title: EBM
summary: An explainable boosting machine. It stops early on bags of its own training rows.
model: ml4ray.models.ebm:Ebm
glass_box: true
requires: interpret
trial_multiplier: 0.34
fixed:
  random_state: {derive: seed}
parameters:
  imbalance:
    choices: [none, balanced_sample_weight]
    focus: [none]
    when: task != 'regression'
    only: {balanced_sample_weight: may_balance and not weighted}
    auxiliary: true
    why: An EBM has no class weight of its own.
  ag.balance_classes: {value: true, when: imbalance == 'balanced_sample_weight'}
  max_bins: {int_range: [128, 512]}
  learning_rate: {range: [1.0e-3, 0.3], log: true, focus: [0.02, 0.1]}
  max_rounds: {int_range: [100, 1000]}
  min_samples_leaf: {int_range: [2, 50]}
  max_leaves: {int_range: [2, 5], focus: [2, 3]}
  inner_bags: {int_range: [0, 4], focus: [0, 0]}
  outer_bags: {int_range: [4, 16], focus: [4, 6]}
  smoothing_rounds: {int_range: [0, 1000], focus: [0, 300]}
  interactions:
    choices: [0, 0.5x, 1x, 2x]
    capped: [0, 0.5x]
    capped_default: 0.5x
    when: task != 'multiclass'
    why: Pairs per column. They are an EBM's only cost at prediction.
