name: CAT:depthwise
title: CatBoostDepthwise
summary: CatBoost with trees grown level by level.
extends: [cat_symmetric]
monotone: false
fixed:
  grow_policy: {value: Depthwise}
parameters:
  min_data_in_leaf: {int_range: [5, 35], why: No leaf holds a lone row.}
