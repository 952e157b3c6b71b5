name: NN_TORCH
title: NeuralNetTorch
summary: AutoGluon's PyTorch network, at its defaults.
model: autogluon.tabular.models:TabularNeuralNetTorchModel
requires: torch
extra: torch
cuda: true
fixed:
  seed_value: {derive: seed}
