name: GBM:arith
title: LightGBMArith
summary: LightGBM at its defaults, with sums, products and ratios of the numeric columns added.
model: ml4ray.models.lightgbm:LightGBM
requires: lightgbm
fixed:
  seed: {derive: seed}
  ag.model_specific_feature_generator_kwargs:
    value: {feature_generators: [[[ArithmeticFeatureGenerator, {max_new_feats: 200}]]]}
    why: Each added column costs as much as one of the table's own.
