"""What an object consists of, for its fingerprint.

That is usually what a pickle would hold of it. `_SPECIAL` lists the kinds that have no pickle, or
whose pickle differs from one process to the next.
"""

import copy
import gc
import pickle
import random
import sys
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from ...._base.immutable import Immutable, attributes_of
from ...._base.stored import STORED_NAME
from ..codec import is_model
from .libraries import is_library, library_name

_PROTOCOL = 4  # of pickle; it is fixed so that a new default does not change fingerprints


def contents(value: Any) -> Any:
    """The values that determine an object, for the walk to digest. Raises if they cannot be had."""
    return _reader(type(value))(value)  # type: ignore[arg-type, unused-ignore]


def _pickled(value: Any) -> Any:
    """What a pickle would hold of the object: how it is made, and its state and entries."""
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(_PROTOCOL)
    if isinstance(reduced, str):  # a pickle would hold only its name
        pickle.dumps(value)  # raises unless the name leads back to it
        module = getattr(value, "__module__", None)
        if module is None or is_library(module):
            return type(value), module, reduced
        return type(value), reduced, compiled_file(sys.modules[module]), attributes(value)
    maker, arguments, state, entries, pairs = [*reduced, None, None, None][:5]
    if isinstance(state, dict) and state.keys() <= attributes(value).keys():
        state = dict(sorted(state.items()))
    return maker, arguments, state, list(entries or ()), list(pairs or ())


def attributes(value: Any, *left_out: str) -> dict[str, Any]:
    """The object's own attributes in the order of their names, except for those left out."""
    own = getattr(value, "__dict__", {})
    return {name: own[name] for name in sorted(own) if name not in left_out}


def compiled_file(module: ModuleType) -> bytes | None:
    """The bytes of an extension module's file, or None if the module is not compiled."""
    file = getattr(module, "__file__", None) or ""
    return Path(file).read_bytes() if file.endswith(".so") else None


def _model(value: Immutable) -> Any:
    """The contents of a model or of data: the class's stored name, and the attributes."""
    kind, own = type(value), attributes(value)
    if is_model(value):
        public = {name: own[name] for name in sorted(attributes_of(value)) if own[name] is not None}
        return STORED_NAME[kind], str(value) if isinstance(value, str) else public
    # A user's subclass may keep settings in private attributes. Cached properties are left out.
    cached = [name for name in own if isinstance(getattr(kind, name, None), cached_property)]
    return kind, attributes(value, *cached)


def _environment(env: Any) -> Any:
    """A Gymnasium environment at the start of an episode, since each run begins by resetting it."""
    fresh = copy.deepcopy(env)
    vars(fresh)["render_mode"] = None
    fresh.reset(seed=0)
    return _pickled(fresh)


def _wrapper(env: Any) -> Any:
    """The contents of a Gymnasium wrapper.

    Gymnasium's own wrappers count by their arguments, since the rest is counters and timers.
    """
    if library_name(type(env)) and hasattr(env, "_saved_kwargs"):
        return type(env), env.env, env._saved_kwargs
    return type(env), attributes(env, "_cached_spec")


def _c_function(function: Any) -> Any:
    """The contents of a ctypes function.

    Those are its name and its library, or else the Python function that Numba compiled it from.
    """
    if hasattr(function, "__name__"):
        return function.__name__, function._objects["0"]
    # A `cfunc` refers to its `.ctypes`, but not the other way round.
    holders = (each for each in gc.get_referrers(function) if isinstance(each, dict))
    return next(each["__wrapped__"] for each in holders if each.get("ctypes") is function)


def _generator(generator: Any) -> Any:
    """The state of a random generator, or only the type of a process-wide one.

    SciPy's distributions refer to a process-wide generator, whose state differs in every process.
    """
    shared = generator is np.random.mtrand._rand or generator is vars(random)["_inst"]
    return type(generator) if shared else _pickled(generator)


def _kind_only(_: Any) -> str:
    """A fixed text, for objects such as locks and progress bars. Saved digests depend on it."""
    return "its state has no effect on results"


def _wrapped(function: Any) -> Any:
    """The Python function inside a compiled or cached one, with the kind of its wrapper."""
    return type(function).__name__, function.__wrapped__


# The keys are "package.Class", so that none of the packages has to be imported.
_SPECIAL: dict[str, Callable[[Any], Any]] = {
    "rhoflow.Immutable": _model,
    "rhoflow.Run": lambda run: (run.times, run.series, run.final, run.states),
    # Functions that were compiled, cached or vectorised.
    **dict.fromkeys(("functools._lru_cache_wrapper", "jaxlib.PjitFunction"), _wrapped),
    **dict.fromkeys(("numba.Dispatcher", "numba.CFunc", "numba.DUFunc"), _wrapped),
    "numpy.vectorize": lambda function: attributes(function, "_ufunc", "__doc__"),
    "functools.cached_property": lambda cached: cached.func,
    "typing.TypeVar": lambda variable: variable.__name__,
    "scipy.LowLevelCallable": lambda callback: (callback.function, callback.user_data),
    "_ctypes.CFuncPtr": _c_function,
    "ctypes.CDLL": lambda library: Path(library._name).read_bytes(),
    # Data.
    "torch.Tensor": lambda tensor: ("tensor", tensor.numpy(force=True), tensor.requires_grad),
    **dict.fromkeys(("numpy.RandomState", "random.Random"), _generator),
    "gymnasium.Env": _environment,
    "gymnasium.Wrapper": _wrapper,
    "gymnasium.Space": lambda space: (type(space), attributes(space, "_np_random")),
    # Outputs, progress bars, locks and communicators, whose state does not affect results.
    "_io._IOBase": lambda file: _pickled(file) if file.readable() else _kind_only(file),
    **dict.fromkeys(("tqdm.tqdm", "matplotlib.Artist", "_csv.writer"), _kind_only),
    **dict.fromkeys(("_thread.lock", "_thread.RLock", "mpi4py.Comm"), _kind_only),
}


@lru_cache(256)
def _reader(kind: type) -> Callable[[Any], Any]:
    """The function that gives the contents of this class, by its nearest base in `_SPECIAL`."""
    names = (f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__)
    return next((_SPECIAL[name] for name in names if name in _SPECIAL), _pickled)
