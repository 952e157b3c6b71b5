# As tuned_ensemble, with fewer trials that are each scored on five folds.
hpo: {provider: ml4_optuna, num_trials: 20, cv_folds: 5}
engine: {time_limit: 7200, num_bag_folds: 5}
split: {out_of_fold: true}
