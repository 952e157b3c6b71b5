preset: tuned_ensemble
roster:
  models: [GBM, SVM, Parzen]
engine:
  num_bag_folds: 3
hpo:
  num_trials: 8
  spaces:
    SVM:
      estimator: my_models:whitened_svm
      parameters:
        pca__n_components: {int_range: [3, 20]}
        svm__C: {range: [0.1, 100], log: true}
        svm__kernel: {choices: [linear, rbf]}
        svm__gamma: {range: [0.001, 0.3], log: true, when: svm__kernel == 'rbf'}
    Parzen:
      model: my_models:Parzen
      parameters:
        bandwidth: {range: [0.02, 1], log: true}
        metric: {choices: [sqeuclidean, cityblock]}
