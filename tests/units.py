"""What the tests of units share: factors from 10⁻⁹ to 10⁹, and a comparison that has no unit."""

import inspect

import numpy as np
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

FACTORS = st.floats(-9, 9).map(lambda power: 10.0**power)


def in_any_units(*names, drawn=3):
    """Runs a test with these arguments at each extreme, one at a time, and then drawn together."""

    def decorate(test):
        assert set(names) <= set(inspect.signature(test).parameters)
        for name in names:
            for extreme in (1e-9, 1e9):
                test = example(**dict.fromkeys(names, 1.0) | {name: extreme})(test)
        test = given(**dict.fromkeys(names, FACTORS))(test)
        return settings(max_examples=drawn, phases=[Phase.explicit, Phase.generate])(test)

    return decorate


def assert_close(found, expected, tolerance=1e-9):
    """Relative to the largest entry that is expected, which must not be 0."""
    expected = np.asarray(expected, float)
    assert np.shape(found) == expected.shape
    assert np.abs(found - expected).max() < tolerance * np.abs(expected).max()
