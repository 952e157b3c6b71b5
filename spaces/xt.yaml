name: XT
title: ExtraTrees
summary: scikit-learn's extremely randomised trees.
extends: [rf]
model: ml4ray.models.forest:ExtraTrees
parameters:
  bootstrap: {choices: [false, true]}
