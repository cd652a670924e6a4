"""Dynamics: steppers that advance a state, and the one driver that runs them all."""
