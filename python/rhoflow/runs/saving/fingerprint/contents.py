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

_PROTOCOL = 4


def contents(value: Any) -> Any:
    """The values that determine it. Raises if they cannot be had."""
    return _reader(type(value))(value)  # type: ignore[arg-type, unused-ignore]


def _pickled(value: Any) -> Any:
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
    """Those that it holds itself, in the order of their names."""
    own = getattr(value, "__dict__", {})
    return {name: own[name] for name in sorted(own) if name not in left_out}


def compiled_file(module: ModuleType) -> bytes | None:
    """The machine code of an extension module of the user's."""
    file = getattr(module, "__file__", None) or ""
    return Path(file).read_bytes() if file.endswith(".so") else None


def _model(value: Immutable) -> Any:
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
    """Gymnasium's own wrappers record their arguments; the rest of them is counters and timers."""
    if library_name(type(env)) and hasattr(env, "_saved_kwargs"):
        return type(env), env.env, env._saved_kwargs
    return type(env), attributes(env, "_cached_spec")


def _c_function(function: Any) -> Any:
    """The library that ctypes loaded it from; or the Numba `cfunc` whose `.ctypes` it is."""
    if hasattr(function, "__name__"):
        return function.__name__, function._objects["0"]
    # A `cfunc` refers to its `.ctypes`, but not the other way round.
    holders = (each for each in gc.get_referrers(function) if isinstance(each, dict))
    return next(each["__wrapped__"] for each in holders if each.get("ctypes") is function)


def _generator(generator: Any) -> Any:
    """The process-wide generators, which SciPy's distributions refer to, start anywhere."""
    shared = generator is np.random.mtrand._rand or generator is vars(random)["_inst"]
    return type(generator) if shared else _pickled(generator)


def _kind_only(_: Any) -> str:
    return "its state has no effect on results"


def _wrapped(function: Any) -> Any:
    return type(function).__name__, function.__wrapped__


# By package and class, so that none of the packages has to be imported.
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
    # Places where a function shows its work, and means of taking turns.
    "_io._IOBase": lambda file: _pickled(file) if file.readable() else _kind_only(file),
    **dict.fromkeys(("tqdm.tqdm", "matplotlib.Artist", "_csv.writer"), _kind_only),
    **dict.fromkeys(("_thread.lock", "_thread.RLock", "mpi4py.Comm"), _kind_only),
}


@lru_cache(256)
def _reader(kind: type) -> Callable[[Any], Any]:
    names = (f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__)
    return next((_SPECIAL[name] for name in names if name in _SPECIAL), _pickled)
