name: RF
title: RandomForest
summary: scikit-learn's random forest.
extends: [_imbalance]
model: ml4ray.models.forest:RandomForest
fixed:
  random_state: {derive: seed}
parameters:
  class_weight: {value: balanced_subsample, when: imbalance == 'native_class_weight'}
  n_estimators:
    int_range: [10, 500]
    capped: [10, 150]
    capped_default: 150
    focus: [100, 150]
    why: For a forest this is capacity, and its main cost at prediction.
  max_depth: {int_range: [3, 20], capped: [3, 10], capped_default: 10, focus: [8, 20]}
  min_samples_split: {int_range: [2, 20]}
  min_samples_leaf: {int_range: [1, 10]}
  max_features: {choices: [sqrt, log2, null, 0.5, 0.8], focus: [sqrt, 0.5]}
  impurity_fraction:
    range: [1.0e-8, 1.0e-2]
    log: true
    focus: [1.0e-8, 1.0e-5]
    auxiliary: true
    why: A share of the root's impurity. Plain values from 0.01 up leave trees of a few leaves.
  min_impurity_decrease: {derive: impurity_fraction * impurity}
  bootstrap: {choices: [true, false]}
  max_samples: {choices: [null, 0.5, 0.7, 0.9], when: bootstrap}
