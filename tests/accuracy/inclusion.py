"""A kinked flow on a data set, as a differential inclusion that is solved from event to event.

Between events every unit stays on its pieces of the activation, so the equations are smooth.
The solution is the limit of Euler's method, and the solver stops where that is not unique.
"""

import numpy as np
from scipy.optimize import brentq

from .contacts import Contacts
from .integration import Integrator

# Finding and resolving an event takes about as long as this many evaluations of the velocity.
_EVENT_COST = 20


def kinked_flow(equations, times, rtol):
    """Yield the state at each of the increasing times, or raise `OutOfReach` on the way."""
    state = equations.start()
    integrator, contacts = Integrator(equations, rtol), Contacts(equations, state, rtol)
    # Each stretch has its own clock from 0, so that events late in a run are placed finely.
    waiting = np.array(times, float)
    while len(waiting):
        while (margins := contacts.margins(state)).min() < 0:
            integrator.spend(_EVENT_COST)
            contacts.resolve(state, *np.unravel_index(margins.argmin(), margins.shape))
        for solver in integrator.steps(state, waiting[-1]):
            time, event = _first_event(contacts, solver)
            while len(waiting) and waiting[0] <= time:
                yield integrator.state_at(solver, waiting[0])
                waiting = waiting[1:]
            if event and len(waiting):
                state, waiting = solver.dense_output()(time), waiting - time
                integrator.spend(_EVENT_COST)
                contacts.resolve(state, *event)
                break
            contacts.note_sizes(solver.y)


def _first_event(contacts, solver):
    """The time and the (unit, wall) of the first event in the last step; or its end, and None."""
    time, event, margins = solver.t, None, contacts.margins(solver.y)
    if margins.min() >= 0:
        return time, event
    path = solver.dense_output()

    def margin(t, entry):
        return contacts.margins(path(t))[entry]

    for entry in map(tuple, np.argwhere(margins < 0)):
        if margin(time, entry) >= 0:  # it comes after an event that is already found
            continue
        if margin(solver.t_old, entry) <= 0:
            return solver.t_old, entry
        time = brentq(margin, solver.t_old, time, (entry,), xtol=1e-300, rtol=1e-15, disp=False)
        event = entry
    return time, event
