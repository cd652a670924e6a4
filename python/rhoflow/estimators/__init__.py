"""Estimators for scikit-learn, which they need."""

from .ica import NaturalICA
from .kernel import KernelLimitRegressor
from .networks import TwoLayerClassifier, TwoLayerRegressor

__all__ = ["KernelLimitRegressor", "NaturalICA", "TwoLayerClassifier", "TwoLayerRegressor"]
