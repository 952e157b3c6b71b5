name: rulefit
title: RuleFit
summary: A sparse linear model over rules taken from small boosted trees.
model: ml4ray.models.rulefit:RuleFit
glass_box: true
requires: imodels
tasks: [binary, regression]
weights: false
trial_multiplier: 0.5
fixed:
  random_state: {derive: seed}
parameters:
  n_estimators: {int_range: [50, 400], focus: [50, 120]}
  tree_size: {int_range: [2, 8], capped: [2, 4], focus: [3, 5]}
  max_rules: {int_range: [20, 200], capped: [20, 60], focus: [20, 80]}
  sample_fract: {range: [0.3, 1]}
  memory_par:
    range: [1.0e-3, 1]
    log: true
    focus: [0.01, 0.3]
    why: The trees' learning rate. At 0 every tree would fit the same residuals.
  include_linear: {choices: [true, false]}
