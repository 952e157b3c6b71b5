name: tabicl
title: TabICL
summary: A pretrained in-context model. Its first fit downloads the weights.
model: autogluon.tabular.models:TabICLModel
requires: tabicl
extra: torch
weights: false
cuda: true
fixed:
  random_state: {derive: seed}
