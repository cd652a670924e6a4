"""Expectations of units under Gaussian inputs: closed forms, and Hermite series."""
