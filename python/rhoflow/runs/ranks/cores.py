"""How the ranks on one host share the job's cores."""

import socket
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from fractions import Fraction

from ... import _core
from ..._base import job as _job
from ..._base.threads import threads
from .exchange import Ranks


def sharing_cores(ranks: Ranks) -> AbstractContextManager[None]:
    """A context that limits this rank's threads to its share of the cores and the CPU quotas.

    Each core, and each control group's quota, is divided evenly among the ranks on this host that
    may use it. All ranks must call this together.
    """
    _job.unbind_thread()
    host, cores, quotas = socket.gethostname(), _job.cores(), _job.cpu_quotas()
    own: list[int | str] = [*cores, *quotas]
    users: Counter[int | str] = Counter()
    for their_host, claims in ranks.gathered((host, own)):
        if their_host == host:
            users.update(claims)
    if all(users[claim] == 1 for claim in own):
        return nullcontext()
    core_share = int(sum(Fraction(1, users[core]) for core in cores))
    quota_shares = [int(quota / users[group]) for group, quota in quotas.items()]
    return threads(max(min(_core.thread_limit(), core_share, *quota_shares), 1))
