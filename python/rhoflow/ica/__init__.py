"""Independent component analysis, by the relative gradient."""

from .batch import Unmixing, unmix
from .index import amari_index
from .online import Online

__all__ = ["Online", "Unmixing", "amari_index", "unmix"]
