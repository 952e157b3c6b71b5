"""Two models that ml4ray does not ship: a scikit-learn pipeline, and a family written by hand."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from ml4ray import Family


def whitened_svm() -> Pipeline:
    """A support vector machine on the leading principal components."""
    return Pipeline([("pca", PCA(n_components=10, whiten=True)), ("svm", SVC())])


class Parzen(Family):
    """Lets every training row vote for its class, with less say the further away it is."""

    tasks = ["binary", "multiclass"]
    defaults = {"bandwidth": 0.3, "metric": "sqeuclidean"}

    def train(self, X: np.ndarray, y: np.ndarray) -> None:
        self.rows, self.votes = X, np.eye(y.max() + 1)[y]

    def output(self, X: np.ndarray) -> np.ndarray:
        distances = cdist(X, self.rows, self.params["metric"]) / X.shape[1]
        return softmax(-distances / self.params["bandwidth"], axis=1) @ self.votes
