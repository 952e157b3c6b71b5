# A points table over weight-of-evidence bins, for a binary label.
roster: {regulated_kind: scorecard}
# Scaling the probabilities would part the predictions from the published points.
engine: {num_bag_folds: 0, weighted_ensemble: false, calibrate: false}
