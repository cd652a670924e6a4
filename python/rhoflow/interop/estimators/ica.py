"""Independent component analysis as a scikit-learn transformer."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ..._base.checks import Floats
from ..._base.stored import stored_as
from ...ica import unmix
from .scaling import FLOATS, seed_from


@stored_as("estimators.NaturalICA")
class NaturalICA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Independent component analysis by natural gradient, as a scikit-learn transformer.

    `fit` calls `rf.ica.unmix`, which documents the method.

    Args:
        n_components: The number of sources to find, within that many principal components. The
            default is one for each independent channel.
        kind: "super" or "sub" for super- or sub-Gaussian sources, or "auto" to choose for each.
        tol: The size of the relative gradient at which the fit has converged.
        max_iter: The most steps to take.
        random_state: The source of the seed, as elsewhere in scikit-learn.

    Attributes:
        components_: The unmixing matrix, (sources, channels).
        mixing_: The mixing matrix, which is its inverse, (channels, sources).
        mean_: The mean of each channel.
        n_iter_: The number of steps taken.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kind: str = "auto",
        tol: float = 1e-7,
        max_iter: int = 1000,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.kind = kind
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Find the unmixing matrix of X, (samples, channels). `y` is ignored."""
        inputs = validate_data(self, X, dtype=FLOATS, ensure_min_samples=2)
        seed = seed_from(self.random_state)
        found = unmix(
            inputs,
            self.n_components,
            seed=seed,
            kind=self.kind,
            tol=self.tol,
            max_steps=self.max_iter,
        )
        # `unmix` itself warns if the sources are of the wrong kind.
        if found.gradient > self.tol:
            message = f"the gradient stopped at {found.gradient:.1e}; raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.components_, self.mixing_, self.mean_ = found.unmixing, found.mixing, found.mean
        self.n_iter_, self._n_features_out = found.steps, len(found.unmixing)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Unmix X, (samples, channels), into its sources, (samples, sources)."""
        check_is_fitted(self)
        inputs = validate_data(self, X, dtype=FLOATS, reset=False)
        return np.asarray((inputs - self.mean_) @ self.components_.T)

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """Mix the sources X, (samples, sources), back into channels, (samples, channels)."""
        check_is_fitted(self)
        return np.asarray(check_array(X, dtype=FLOATS) @ self.mixing_.T + self.mean_)
