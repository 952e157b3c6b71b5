# One model that can be read: a glm, or set roster.regulated_kind to ebm or rulefit.
roster: {regulated_kind: glm}
# Scaling the probabilities would part the predictions from the published terms.
engine: {num_bag_folds: 0, weighted_ensemble: false, calibrate: false}
