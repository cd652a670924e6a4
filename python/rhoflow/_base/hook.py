"""Lets a method of a low layer be shorthand for a function of a higher one.

`Run.plot` draws with `plot.compare`, which itself takes runs. If each imported the other they would
form a circle. So the low layer declares a hook, and the high layer fills it as it is imported.
"""

from typing import Generic, TypeVar

Function = TypeVar("Function")


class Hook(Generic[Function]):
    """A place for one function, which a higher layer sets. `import rhoflow` fills every hook."""

    function: Function
