name: FASTAI
title: NeuralNetFastAI
summary: fastai's tabular network, at AutoGluon's defaults.
model: autogluon.tabular.models:NNFastAiTabularModel
requires: fastai
extra: torch
weights: false
cuda: true
fixed:
  random_seed: {derive: seed}
