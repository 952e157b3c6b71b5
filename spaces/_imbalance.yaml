# The imbalance axis, shared by the families that take both row weights and class weights.
parameters:
  imbalance:
    choices: [none, balanced_sample_weight, native_class_weight]
    focus: [none]
    when: task != 'regression'
    only: {balanced_sample_weight: may_balance and not weighted, native_class_weight: may_balance}
    auxiliary: true
    why: One axis, so that two corrections never multiply. A fit has one vector of row weights.
  ag.balance_classes: {value: true, when: imbalance == 'balanced_sample_weight'}
