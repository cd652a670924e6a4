"""Regressors, a classifier and a transformer with scikit-learn's interface.

Importing this package needs scikit-learn.
"""

from ..interop.estimators.ica import NaturalICA
from ..interop.estimators.kernel import KernelLimitRegressor
from ..interop.estimators.networks import TwoLayerClassifier, TwoLayerRegressor

__all__ = ["KernelLimitRegressor", "NaturalICA", "TwoLayerClassifier", "TwoLayerRegressor"]
