"""Policy gradient, plain and natural: exact on tables, and sampled on Gymnasium environments."""

from .exact import policy_gradient
from .mdp import MDP
from .network_policy import Policy
from .sampled import train

__all__ = ["MDP", "Policy", "policy_gradient", "train"]
