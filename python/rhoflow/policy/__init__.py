"""Policy gradient, plain and natural: exact on tables, and sampled on Gymnasium environments.

`policy_gradient` follows the exact flow of a table of logits on an `MDP`. `train` improves a
`Policy`, which is a network, from the episodes that it plays.
"""

from .exact import policy_gradient
from .mdp import MDP
from .network_policy import Policy
from .sampled import train

__all__ = ["MDP", "Policy", "policy_gradient", "train"]
