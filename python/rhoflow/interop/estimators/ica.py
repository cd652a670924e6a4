"""ICA as a transformer."""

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
    """`rf.ica.unmix`, with its arguments.

    Attributes:
        components_: The unmixing matrix, (sources, channels).
        mixing_: Its inverse, (channels, sources).
        mean_: Of each channel.
        n_iter_: The steps taken.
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
        rows = validate_data(self, X, dtype=FLOATS, ensure_min_samples=2)
        seed = seed_from(self.random_state)
        found = unmix(
            rows,
            self.n_components,
            seed=seed,
            kind=self.kind,
            tol=self.tol,
            max_steps=self.max_iter,
        )
        if found.gradient > self.tol:  # of a wrong kind, unmix itself has warned
            message = f"the gradient stopped at {found.gradient:.1e}; raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.components_, self.mixing_, self.mean_ = found.unmixing, found.mixing, found.mean
        self.n_iter_, self._n_features_out = found.steps, len(found.unmixing)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=FLOATS, reset=False)
        return np.asarray((rows - self.mean_) @ self.components_.T)

    def inverse_transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(check_array(X, dtype=FLOATS) @ self.mixing_.T + self.mean_)
