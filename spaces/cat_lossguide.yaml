name: CAT:lossguide
title: CatBoostLossguide
summary: CatBoost with trees grown leaf by leaf.
extends: [cat_depthwise]
fixed:
  grow_policy: {value: Lossguide}
parameters:
  max_leaves: {int_range: [8, 64], log: true, focus: [12, 40], why: CatBoost slows sharply above 64.}
screening:
  round_cost: rows * (log2(max_leaves or 31) + leaf_estimation_iterations) + 2 * (border_count or 254) * (max_leaves or 31)
