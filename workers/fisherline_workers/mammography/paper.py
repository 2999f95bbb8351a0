"""The method of "Classification of breast tissue in mammograms using efficient coding".

These are scikit-learn estimators. A row is one region of 32 × 32 pixels, as `equalised_patches`
cuts them, and a feature is its dot product with one basis image.
"""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.decomposition import PCA, FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from fisherline_workers.mammography.method import Method
from fisherline_workers.mammography.patches import SIDE
from fisherline_workers.stats.greedy import select_greedily
from fisherline_workers.stats.lda import Discriminant, Floats, Scatter, fisher, logistic

COMPONENTS = {Method.PCA: (39, 9), Method.GABOR: (41, 13), Method.ICA: (41, 3)}
"""How many functions the paper found best: for mass or not, and for benign or malignant."""


class Basis(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Projects regions on `functions_`, (functions, 1024), each of unit length.

    `method` is "pca", "gabor" or "ica". The Gabor bank is fixed at 100 and ignores `n_functions`.
    """

    def __init__(self, method: str = "ica", n_functions: int = 128, random_state: int = 0) -> None:
        self.method = method
        self.n_functions = n_functions
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows = validate_data(self, X, dtype=np.float64)
        if self.method not in COMPONENTS:
            raise ValueError(f"method must be pca, gabor or ica, not {self.method!r}")
        functions = gabor_bank() if self.method == Method.GABOR else self._learn(rows)
        self.functions_: Floats = functions / np.linalg.norm(functions, axis=1, keepdims=True)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False) @ self.functions_.T)

    def _learn(self, rows: Floats) -> Floats:
        count = min(self.n_functions, len(rows) - 1, rows.shape[1])
        pca = PCA(count, whiten=True, svd_solver="covariance_eigh").fit(rows)
        if self.method == Method.PCA:
            return np.asarray(pca.components_)
        ica = FastICA(whiten=False, max_iter=100, tol=1e-3, random_state=self.random_state)
        # The last, nearly Gaussian components never settle, and selection passes over them.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            ica.fit(pca.transform(rows))
        # The basis functions are the columns of the mixing matrix, not the unmixing filters.
        return np.asarray(ica.mixing_.T * np.sqrt(pca.explained_variance_) @ pca.components_)


def gabor_bank(scales: int = 10, orientations: int = 10) -> Floats:
    """Even Gabor wavelets of zero mean, with wavelengths from 4 pixels to twice the region."""
    y, x = np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2
    bank = []
    for wavelength in np.geomspace(4, 2 * SIDE, scales):
        envelope = np.exp(-(x**2 + y**2) / (2 * (0.4 * wavelength) ** 2))
        for angle in np.arange(orientations) * np.pi / orientations:
            wave = np.cos(2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / wavelength)
            bank.append((envelope * (wave - np.average(wave, weights=envelope))).ravel())
    return np.array(bank)


class GreedyLda(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Fisher's discriminant for two classes on `n_components` features chosen greedily.

    `selected_` lists the features in the order chosen, and `stages_[k]` uses the first k + 1.
    """

    def __init__(self, n_components: int = 41) -> None:
        self.n_components = n_components

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        self.classes_: NDArray[Any] = np.unique(labels)
        if len(self.classes_) != 2:
            raise ValueError(f"y must hold two classes, not {len(self.classes_)}")
        positive = labels == self.classes_[1]
        self.selected_ = select_greedily(rows, positive, self.n_components)
        classes = Scatter.of(rows[~positive]), Scatter.of(rows[positive])
        self.stages_: list[Discriminant] = []
        for count in range(1, len(self.selected_) + 1):
            first = self.selected_[:count]
            stage = fisher(*(each.take(first) for each in classes), positive_prior=positive.mean())
            weights = np.zeros(rows.shape[1])
            weights[first] = stage.weights
            self.stages_.append(Discriminant(weights, stage.bias, stage.distance))
        return self

    def staged_decision_function(self, X: ArrayLike) -> Iterator[Floats]:
        """The log odds of `classes_[1]` with one feature, then two, and so on."""
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False)
        return (stage.log_odds(rows) for stage in self.stages_)

    def decision_function(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.stages_[-1].log_odds(validate_data(self, X, reset=False))

    def predict_proba(self, X: ArrayLike) -> Floats:
        return logistic(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(np.intp)]


def paper_classifier(method: str = "ica", random_state: int = 0) -> Pipeline:
    """The paper's first stage, mass or not, with its number of components."""
    basis = Basis(method, random_state=random_state)
    return Pipeline([("basis", basis), ("lda", GreedyLda(COMPONENTS[Method(method)][0]))])
