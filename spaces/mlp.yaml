name: MLP
title: NeuralNet
summary: A short neural network after RealMLP, on NumPy. Alone it is weaker than a booster, but it adds most to a blend.
model: ml4ray.models.network:Network
tasks: [binary, multiclass, regression, quantile]
trial_multiplier: 0.25
fixed:
  seed: {derive: seed}
parameters:
  learning_rate: {range: [1.0e-3, 2.0e-2], log: true, focus: [3.0e-3, 1.2e-2]}
  weight_decay: {range: [0.03, 3], log: true, focus: [0.2, 2]}
  dropout: {range: [0, 0.4], focus: [0.05, 0.25]}
  ramps:
    choices: [1, 4, 8, 12]
    focus: [4, 8, 12]
    why: Each number also enters as this many ramps between its quantiles, which spares the network learning its shape.
  layers: {int_range: [1, 3], focus: [2, 3]}
  width: {choices: [64, 96, 128, 192], focus: [96, 128]}
  min_steps:
    int_range: [300, 4000]
    log: true
    focus: [600, 2500]
    why: A small table gets as many epochs as it takes to make this many steps.
  epochs: {int_range: [6, 24], log: true, focus: [8, 16]}
warm_starts:
  - {learning_rate: 6.0e-3, weight_decay: 1, dropout: 0.15, ramps: 12, layers: 2, width: 128,
     min_steps: 1500, epochs: 10}
  # Deeper and longer, for labels with little noise.
  - {learning_rate: 1.0e-2, weight_decay: 0.5, dropout: 0.1, ramps: 8, layers: 3, width: 96,
     min_steps: 2500, epochs: 20}
  # Short, for noisy labels.
  - {learning_rate: 3.0e-3, weight_decay: 0.3, dropout: 0.25, ramps: 4, layers: 2, width: 128,
     min_steps: 300, epochs: 8}
  # Smooth in every number.
  - {learning_rate: 6.0e-3, weight_decay: 0.3, dropout: 0.1, ramps: 1, layers: 2, width: 128,
     min_steps: 700, epochs: 20}
