"""One natural step of a policy, within a trust region that limits its KL divergence."""

import math
from dataclasses import replace

import numpy as np

from .._base.checks import Floats
from ..data.dataset import Dataset
from ..natural.problem import Problem, check_network, kernel_scale
from ..natural.solvers import Solver
from .episodes import Episodes
from .network_policy import Policy

_DAMPING = 1e-4  # in units of the kernel's scale
_SOLVER_TOL = 1e-3  # the step is tested afterwards, so it need not be solved to many digits
_MOST_TRIES, _SHORTENING = 12, 0.8  # of the line search, which gives up at a tenth of the length


def improved_policy(
    policy: Policy, episodes: Episodes, advantages: Floats, most_kl: float
) -> tuple[Policy, float]:
    """Return the next policy, and its mean KL divergence from this one, at most `most_kl`.

    Damping depends on the inputs' units, so the step is taken on standardised observations. That
    needs weights and biases that both move; any other network is taken as it is.
    """
    if not policy.net.has_bias or not {"w", "b"} <= set(policy.net.trainable):
        return _natural_step(policy, episodes, advantages, most_kl)
    origin, unit = episodes.observation_units()
    standard = episodes._replace(observations=(episodes.observations - origin) / unit)
    moved, kl = _natural_step(policy._with_inputs_in(origin, unit), standard, advantages, most_kl)
    return moved._with_inputs_in(-origin / unit, 1 / unit), kl


def _natural_step(
    policy: Policy, episodes: Episodes, advantages: Floats, most_kl: float
) -> tuple[Policy, float]:
    """Take the natural step, shortened until it gains advantage and keeps within `most_kl`.

    If no length does both, the policy stays as it is.
    """
    net, std, (logs, f) = policy.net, policy.std, policy._log_probabilities(episodes)
    advantages = (advantages - advantages.mean())[:, None]
    if std is None:
        data = Dataset(
            episodes.observations, episodes.actions, loss="softmax", classes=np.arange(f.shape[1])
        )
        scores, log_std_step, variance = np.eye(f.shape[1])[episodes.actions] - np.exp(f), 0.0, 1.0
    else:
        # The Fisher matrix is the square loss's over std², and 2 for each number in log std.
        data = Dataset(episodes.observations, episodes.actions)
        scores = episodes.actions - f
        variance = std**2
        log_std_step = float((advantages * (np.square(scores) / variance - 1)).mean()) / 2
    check_network(net, data)
    problem = Problem(net, data, advantages * scores)
    x = Solver("exact", _SOLVER_TOL).system(problem).solve(_DAMPING * kernel_scale(net, data))
    curvature = (
        net.alpha**2 * float((x * problem.product(x)).sum()) / variance
        + 2 * f.shape[1] * log_std_step**2
    )

    # To second order, a step of this length has the divergence curvature·length²/2 = most_kl.
    length = math.sqrt(2 * most_kl / curvature) if curvature > 0 else 0.0
    if length == 0:
        return policy, 0.0
    for _ in range(_MOST_TRIES):
        moved = net.moved_to(net.theta + length * problem.unpacked(x))
        new_std = None if std is None else std * math.exp(length * log_std_step)
        trial = replace(policy, net=moved, std=new_std)
        new_logs, new_f = trial._log_probabilities(episodes)
        if trial.std is None:
            kl = (np.exp(f) * (f - new_f)).sum(axis=1).mean()
        else:
            ratio = variance / trial.std**2
            terms = np.square(new_f - f) / trial.std**2 + ratio - 1 - math.log(ratio)
            kl = terms.sum(axis=1).mean() / 2
        if kl <= most_kl and (np.exp(new_logs - logs) * advantages[:, 0]).mean() > 0:
            return trial, float(kl)
        length *= _SHORTENING
    return policy, 0.0
