"""Chooses the routes for a flow of particles, and the order in which they are tried.

A route is given up for the next when it runs out of levels of refinement, or of patience, which is
a budget of evaluations of the velocity.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ..models.network import Network
from ..models.particles import ParticlesT
from ..objectives import Forces
from ..objectives.on_dataset import DatasetObjective, NativeObjective
from ..runs.flows.route import EVENTS, STEP_OVER, Route
from .flow_routes import DatasetRoute, EventsRoute, FormulaRoute, View, why_no_implicit_steps
from .flow_settings import FlowSettings
from .particle_field import parts_share_a_scale

State = TypeVar("State")

MOST_KINKS = 2**28  # that events can follow, over all particles; a saved run holds a byte for each

# A float32 network is integrated in float32 if it has this many pairs of a particle and a sample
# (or, on a population, of two particles). Below that, float64 costs no more.
_PAIRS_FOR_FLOAT32 = 2**15
# Only float64 has implicit steps. A float32 route gives way to it after the work of this many.
_IMPLICIT_STEPS_OF_PATIENCE = 200

# One kink moves the predictions by about 1/(N n) of their size. Stepping over kinks is tried first
# where `tol` is this many times that, and the pairs are enough for events to cost more.
_KINKS_WITHIN_TOL, _PAIRS_FOR_STEPPING_OVER = 10.0, 2**15
# Following the events costs less once the coarsest path over them takes this many evaluations.
_STEPPING_OVER_PATIENCE = 1000.0

_LEAST_TOL_OVER_TIPS = 1e-5  # a tighter tol is too costly to keep by stepping over w = 0


def network_routes(
    forces: Forces[Network], settings: FlowSettings[Network], view: View
) -> list[Route[Network]]:
    """The routes for a network's flow. `view` turns its states into those that the user sees.

    A smooth flow on a data set has a route for each precision. A flow that crosses kinks steps over
    them, or follows each as an event, or tries the first and then the second.
    """
    net, method = settings.net, settings.method
    crosses_kinks = net.activation.kinked and settings.motion.moves_inner_layer
    if not isinstance(forces, DatasetObjective):
        return formula_routes(forces, settings, view)
    if not isinstance(forces, NativeObjective):
        if forces.data.loss.kinked:
            raise ValueError(f"a flow of a Unit cannot follow the {forces.data.loss} loss's kink")
        if not crosses_kinks:
            return formula_routes(forces, settings, view)
        _refuse_following_kinks(method, "that is not done for a loss that runs in Python")
        over_kinks = FormulaRoute(net.in_float64(), forces, settings, view)
        over_kinks.step_over_jumps()
        return [over_kinks]

    if (method == "implicit" or math.isinf(settings.t)) and (
        reason := why_no_implicit_steps(forces.data)
    ):
        raise ValueError(
            f"t=inf and method='implicit' need implicit steps, but {reason}. Give a finite t, and "
            "method='auto'"
        )
    pairs = net.total_width * forces.samples
    if not crosses_kinks:
        _refuse_kink_methods(method, "this flow crosses no kinks")
        routes = [
            DatasetRoute(start, forces, settings, view)
            for start in _starts_by_precision(settings, pairs)
        ]
        for route in routes[:-1]:
            route.first_patience = _IMPLICIT_STEPS_OF_PATIENCE * routes[-1].implicit_cost
        return list(routes)

    obstacle = _why_no_events(net, pairs)
    if obstacle:
        _refuse_following_kinks(method, obstacle)
    stepping_over = [
        DatasetRoute(start, forces, settings, view)
        for start in _starts_by_precision(settings, pairs)
    ]
    for route in stepping_over:
        route.step_over_jumps()
    if obstacle or method == STEP_OVER:
        return list(stepping_over)
    events = EventsRoute(net.in_float64(), forces, settings, view)
    if method != "auto" or pairs < max(_PAIRS_FOR_STEPPING_OVER, _KINKS_WITHIN_TOL / settings.tol):
        return [events]
    stepping_over[0].first_patience = _STEPPING_OVER_PATIENCE
    return [stepping_over[0], events]


def formula_routes(
    forces: Forces[ParticlesT],
    settings: FlowSettings[ParticlesT],
    view: Callable[[ParticlesT], State],
) -> list[Route[State]]:
    """The routes for a flow under forces that Python works out, as on a population.

    There a kink leaves the velocity smooth, except for a jump at the tip w = 0. Few flows reach a
    tip. For those that do, a loose tol is cheapest to keep by stepping over it. So the first route
    gives up near a tip, the second steps over tips, and the last follows them with the tip rounded
    off.
    """
    _refuse_kink_methods(settings.method, "this flow is under formulas")
    starts = _starts_by_precision(settings, settings.net.width**2)
    routes: list[Route[State]] = [FormulaRoute(net, forces, settings, view) for net in starts]
    has_tip = parts_share_a_scale(settings.net, settings.motion)
    if not has_tip or settings.method != "auto" or settings.tol < _LEAST_TOL_OVER_TIPS:
        return routes
    until_a_tip = FormulaRoute(starts[0], forces, settings, view, avoids_tips=True)
    over_tips = FormulaRoute(starts[0], forces, settings, view)
    over_tips.step_over_jumps()
    over_tips.first_patience = _STEPPING_OVER_PATIENCE
    return [until_a_tip, over_tips, routes[-1]]


def _starts_by_precision(settings: FlowSettings[ParticlesT], pairs: int) -> list[ParticlesT]:
    """The start, in each precision that is worth trying."""
    net = settings.net
    if net.dtype == np.float32 and pairs >= _PAIRS_FOR_FLOAT32 and settings.method != "implicit":
        return [net, net.in_float64()]
    return [net.in_float64()]


def _why_no_events(net: Network, pairs: int) -> str | None:
    """The reason why the kinks cannot be followed as events, or None if they can."""
    hinges = net.activation.hinges()
    if hinges is None:
        return "only those of relu, leaky_relu and a PiecewiseLinear are known"
    if net.native_ranks() is not None:
        return "that is not done across ranks"
    if pairs * len(hinges.knots) > MOST_KINKS:
        return (
            f"there are {pairs * len(hinges.knots):,}, and at most {MOST_KINKS:,} can be followed"
        )
    return None


def _refuse_following_kinks(method: str, obstacle: str) -> None:
    if method in (EVENTS, "explicit", "implicit"):
        raise ValueError(f"method={method!r} must follow the kinks, but {obstacle}")


def _refuse_kink_methods(method: str, reason: str) -> None:
    if method in (EVENTS, STEP_OVER):
        raise ValueError(f"method={method!r} is for kinks on a data set, and {reason}")
