name: FASTAI
title: NeuralNetFastAI
summary: fastai's tabular network, at AutoGluon's defaults.
model: autogluon.tabular.models:NNFastAiTabularModel
requires: fastai
extra: torch
weights: false
cuda: true
gpu:
  changes: {model: "ml4ray.models.torch_networks:FastaiNetwork"}
fixed:
  random_seed: {derive: seed}
