"""The names under which rhoflow stores things, in saved runs, sweep folders and pickles.

A stored name outlives the code, so none is a class's or a module's name by accident. `names.py`
declares them all, `migrations.py` says how earlier releases differed, and `registry.py` ties each
name to today's class. `released_pickles.py` lets `pickle.load` find the classes of release 0.2.0.
"""

from .registry import STORED_NAME, class_named, stored_as, stored_function

__all__ = ["STORED_NAME", "class_named", "stored_as", "stored_function"]
