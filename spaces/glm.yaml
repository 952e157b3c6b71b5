name: glm
title: GLM
summary: Logistic regression, or a gaussian, poisson, gamma or tweedie model as the label suggests.
model: ml4ray.models.glm:Glm
glass_box: true
reads_coefficients: true
fixed:
  random_state: {derive: seed}
  family: {derive: distribution, when: task == 'regression'}
parameters:
  imbalance:
    choices: [none, native_class_weight]
    focus: [none]
    when: task != 'regression'
    only: {native_class_weight: may_balance}
    auxiliary: true
  class_weight: {value: balanced, when: imbalance == 'native_class_weight'}
  C: {range: [1.0e-4, 100], log: true, focus: [0.01, 10], when: task != 'regression'}
  l1_ratio: {range: [0, 1], when: task != 'regression'}
  solver:
    value: saga
    when: task != 'regression'
    why: Only saga covers every l1_ratio. An untuned fit uses lbfgs, which no seed affects.
  alpha: {range: [1.0e-4, 100], log: true, focus: [1.0e-4, 0.1], when: task == 'regression'}
  max_iter: {int_range: [200, 3000], focus: [200, 500]}
