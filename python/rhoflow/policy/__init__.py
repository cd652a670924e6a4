"""Policy gradient, plain and natural: exact on tables, and sampled on Gymnasium environments."""

from .exact import policy_gradient
from .mdp import MDP
from .sampled import Policy, train

__all__ = ["MDP", "Policy", "policy_gradient", "train"]
