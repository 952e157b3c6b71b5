name: LR
title: LinearModel
summary: AutoGluon's linear model, which is logistic, ridge or lasso regression.
extends: [_imbalance]
model: ml4ray.models.linear:Linear
fixed:
  random_state: {derive: seed}
parameters:
  class_weight: {value: balanced, when: imbalance == 'native_class_weight'}
  C: {range: [1.0e-2, 1.0e+5], log: true, why: Regression uses alpha = 1 / C.}
  penalty: {choices: [L1, L2], when: task == 'regression', why: Classification ignores it.}
