"""Statistical families: their Fisher matrices, natural gradient on them, and online estimation."""

from .builtin import Categorical, Gaussian
from .family import Family
from .flows import descend, estimate

__all__ = ["Categorical", "Family", "Gaussian", "descend", "estimate"]
