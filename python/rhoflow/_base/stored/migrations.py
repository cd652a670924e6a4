"""How the stored names of earlier releases differ from today's, and how to bring them up to date.

An owner is a type in `names.TYPES`; or a dynamic in `names.DYNAMICS`, for its arguments and the top
keys of its state. An argument that a file lacks needs no row, since it had its default value.
"""

import copy
from typing import Any, NamedTuple


class Added(NamedTuple):
    """An attribute that earlier releases lacked, and the value that their objects are to get."""

    owner: str
    name: str
    value: Any

    def apply(self, stored: dict[str, Any]) -> None:
        stored.setdefault(self.name, copy.copy(self.value))


class Renamed(NamedTuple):
    """An attribute, an argument or a key of a state that earlier releases called `old`."""

    owner: str
    old: str
    name: str

    def apply(self, stored: dict[str, Any]) -> None:
        if self.old in stored:
            stored[self.name] = stored.pop(self.old)


MIGRATIONS: tuple[Added | Renamed, ...] = (
    # Since release 0.2.0, which wrote format 1.
    Added("Origin", "fingerprints", {}),
    Renamed("Origin", "witnesses", "sampled_values"),
    Added("Dataset", "weights", None),
    Added("KernelPredictor", "weights", None),
    Added("policy.Policy", "centre", 0.0),
    Added("policy.Policy", "scales", 1.0),
    Added("policy.Policy", "layout", None),
    Added("ica.Online", "_unscaled", False),
    Added("Momentum", "nesterov", False),
)

# The pickles of release 0.2.0 name a class by its module. For each module that has gone since: its
# classes, with their stored names. The functions that users could pickle kept their public names.
RELEASED_MODULES: dict[str, dict[str, str]] = {
    "_mapped": {"Mapped": "Mapped"},
    "activations.base": {"_named": "Named"},
    "activations.fitted": {"Fitted": "Fitted"},
    "activations.polynomials": {"PiecewiseLinear": "PiecewiseLinear", "Polynomial": "Polynomial"},
    "activations.units": {"Radial": "Radial", "Unit": "Unit"},
    "bound": {"Bound": "Bound"},
    "curvature.blocks": {},
    "dataset": {"Dataset": "Dataset"},
    "distances": {},
    "dynamics.flow": {},
    "dynamics.kernel_flow": {},
    "dynamics.langevin": {},
    "dynamics.mean_field": {},
    "dynamics.optimizers": {"Adam": "Adam", "Momentum": "Momentum"},
    "dynamics.records": {},
    "dynamics.sgd": {},
    "estimators.ica": {"NaturalICA": "estimators.NaturalICA"},
    "estimators.kernel": {"KernelLimitRegressor": "estimators.KernelLimitRegressor"},
    "estimators.networks": {
        "TwoLayerClassifier": "estimators.TwoLayerClassifier",
        "TwoLayerRegressor": "estimators.TwoLayerRegressor",
    },
    "estimators.scaling": {"Scaling": "estimators.Scaling"},
    "gaussian.hermite": {},
    "infinite": {"InfiniteNetwork": "InfiniteNetwork"},
    "network": {"Network": "Network"},
    "optimality": {},
    "populations.multi_index": {"MultiIndex": "MultiIndex"},
    "populations.sampler": {"Sampler": "Sampler"},
    "populations.teacher": {"GaussianTeacher": "GaussianTeacher"},
    "populations.two_gaussians": {"TwoGaussians": "TwoGaussians"},
    "pytorch": {"Erf": "torch.Erf", "Sin": "torch.Sin", "_OfArrays": "torch.ModuleFunction"},
    "quantities": {},
    "ranks.share": {"Share": "Share"},
    "run": {"DivergenceError": "DivergenceError", "Run": "Run", "ToleranceError": "ToleranceError"},
    "saving.codec": {"Absent": "Absent"},
    "saving.origin": {"Origin": "Origin"},
}


def migrated(owner: str, stored: dict[str, Any]) -> dict[str, Any]:
    """A copy of what any release stored for this owner, under today's names."""
    current = dict(stored)
    for migration in MIGRATIONS:
        if migration.owner == owner:
            migration.apply(current)
    return current


def as_first_released(owner: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """Without the attributes that were added later and that have the value they were given then."""
    kept = dict(attributes)
    for migration in MIGRATIONS:
        if isinstance(migration, Added) and migration.owner == owner:
            value = kept.get(migration.name)
            if type(value) is type(migration.value) and value == migration.value:
                kept.pop(migration.name, None)
    return kept
