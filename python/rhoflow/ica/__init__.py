"""Independent component analysis (ICA) by the relative gradient, which is its natural gradient.

`unmix` separates a whole recording, `Online` separates a stream, and `amari_index` scores either.
"""

from .amari import amari_index
from .batch import Unmixing, unmix
from .online import Online

__all__ = ["Online", "Unmixing", "amari_index", "unmix"]
