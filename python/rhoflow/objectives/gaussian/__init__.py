"""Expectations of products of units under Gaussian inputs, by closed forms and Hermite series.

Start with `interface`, which says what a formula for a pair of units gives, and `pairs`, which
chooses among the formulas.
"""
