"""Estimators for scikit-learn, which they need."""

from ..interop.estimators.ica import NaturalICA
from ..interop.estimators.kernel import KernelLimitRegressor
from ..interop.estimators.networks import TwoLayerClassifier, TwoLayerRegressor

__all__ = ["KernelLimitRegressor", "NaturalICA", "TwoLayerClassifier", "TwoLayerRegressor"]
