# The imbalance axis of LightGBM and XGBoost, whose own class weight is for binary labels only.
extends: [_imbalance]
parameters:
  imbalance:
    choices: [none, balanced_sample_weight, native_class_weight]
    focus: [none]
    when: task != 'regression'
    only:
      balanced_sample_weight: may_balance and not weighted
      native_class_weight: may_balance and task == 'binary'
    auxiliary: true
    why: One axis, so that two corrections never multiply. A fit has one vector of row weights.
  scale_pos_weight: {derive: class_ratio, when: imbalance == 'native_class_weight'}
