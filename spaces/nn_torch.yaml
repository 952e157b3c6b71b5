name: NN_TORCH
title: NeuralNetTorch
summary: AutoGluon's PyTorch network, at its defaults.
model: autogluon.tabular.models:TabularNeuralNetTorchModel
requires: torch
extra: torch
cuda: true
gpu:
  changes: {model: "ml4ray.models.torch_networks:TorchNetwork"}
fixed:
  seed_value: {derive: seed}
