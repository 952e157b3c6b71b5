name: scorecard
title: Scorecard
summary: Logistic regression on weight-of-evidence bins, published as a points table.
extends: [glm]
model: ml4ray.models.scorecard:Scorecard
tasks: [binary]
fixed:
  family: null
parameters:
  alpha: null
