"""The clock s(t) = ∫ξ of a schedule, against closed forms."""

import math
from fractions import Fraction

import numpy as np
import pytest
import rhoflow as rf
from hypothesis import given
from hypothesis import strategies as st
from reference import problem
from rhoflow._base.schedules import schedule_of
from rhoflow.runs.flows.clock import Clock


def clock_of(schedule, stop=math.inf):
    return Clock(schedule_of(schedule), stop)


def close(expected, rel=1e-12):
    return pytest.approx(expected, rel=rel, abs=0)


def powers_of_ten(least, most):
    return st.floats(least, most).map(lambda exponent: 10.0**exponent)


def periods_and_rest(t, period):
    whole, rest = divmod(Fraction(t), Fraction(period))
    return whole, float(rest)


def time_on(t, period, length):
    """How long `t % period < length` has held."""
    whole, rest = periods_and_rest(t, period)
    return whole * length + min(rest, length)


class Counted:
    def __init__(self, function):
        self.function, self.values = function, 0

    def __call__(self, t):
        self.values += np.size(t)
        return self.function(t)


# A shape over one period, as a function of the phase in [0, 1), and its integral from 0.
PERIODIC = {
    "square": (lambda x: 1.0 * (x < 0.5), lambda x: min(x, 0.5)),
    "late pulse": (lambda x: 1.0 + (x >= 0.97), lambda x: x + max(x - 0.97, 0)),
    "sawtooth": (lambda x: 1 - x, lambda x: x - x * x / 2),
    "triangle": (lambda x: abs(1 - 2 * x), lambda x: x - x * x if x < 0.5 else x * x - x + 0.5),
    "cosine restarts": (
        lambda x: 1 + np.cos(np.pi * x),
        lambda x: x + math.sin(math.pi * x) / math.pi,
    ),
    "cosine": (
        lambda x: 1 + np.cos(2 * np.pi * x),
        lambda x: x + math.sin(2 * math.pi * x) / (2 * math.pi),
    ),
}
SMOOTH = {
    "inverse": (lambda x: 1 / (1 + x), math.log1p),
    "exponential": (lambda x: np.exp(-x), lambda x: -math.expm1(-x)),
    "root": (lambda x: (1 + x) ** -0.5, lambda x: 2 * x / (math.sqrt(1 + x) + 1)),
    "rising root": (
        lambda x: np.sqrt(np.minimum(x, 1)),
        lambda x: min(x, 1) ** 1.5 / 1.5 + max(x - 1, 0),
    ),
}
UNITS = powers_of_ten(-9, 9)


def periodic(name, period, height, t):
    shape, integral = PERIODIC[name]
    whole, rest = periods_and_rest(t, period)
    exact = height * period * (whole * integral(1.0) + integral(rest / period))
    return clock_of(lambda t: height * shape(t % period / period))(t), exact


@pytest.mark.parametrize("name", PERIODIC)
@given(period=UNITS, height=UNITS, cycles=powers_of_ten(-2, 3))
def test_periodic_schedules_in_any_units(name, period, height, cycles):
    found, exact = periodic(name, period, height, cycles * period)
    assert found == close(exact)


@pytest.mark.parametrize("name", ["square", "sawtooth", "cosine restarts", "cosine"])
@pytest.mark.parametrize("period", [1.0, 0.1, math.sqrt(2)])
def test_a_hundred_thousand_periods(name, period):
    found, exact = periodic(name, period, 0.1, 1e5 * period)
    # A jump that falls between two floats is misplaced by up to eps·t, in any method.
    assert found == close(exact, 1e-12 if period == 1 else 1e5 * 2.0**-52)


@pytest.mark.parametrize("name", SMOOTH)
@given(unit=UNITS, height=UNITS, t=powers_of_ten(-30, 280))
def test_smooth_schedules_in_any_units(name, unit, height, t):
    shape, integral = SMOOTH[name]
    clock = clock_of(lambda t: height * shape(t / unit))
    assert clock(t * unit) == close(height * unit * integral(t))


@pytest.mark.parametrize("t", [1e-300, 1e300, 1.7e308])
def test_the_ends_of_the_floats(t):
    assert clock_of(lambda t: 1 / (1 + t))(t) == close(math.log1p(t))


@pytest.mark.parametrize("unit", [1e-25, 1e-100])
def test_a_schedule_that_is_over_within_the_first_panel(unit):
    assert clock_of(lambda t: np.exp(-t / unit))(1.0) == close(unit)
    assert clock_of(lambda t: 1.0 * (t < unit))(1.0) == close(unit)


@given(ratio=st.sampled_from([0.1, 0.5, 0.999]), steps=st.integers(1, 30000), unit=UNITS)
def test_a_geometric_staircase(ratio, steps, unit):
    clock = clock_of(lambda t: ratio ** (t // unit))
    assert clock(steps * unit) == close(unit * (1 - ratio**steps) / (1 - ratio))


@given(seed=st.integers(0, 100), unit=UNITS)
def test_a_table_of_random_steps(seed, unit):
    rng = np.random.default_rng(seed)
    edges, heights = unit * np.r_[0, rng.exponential(size=1000).cumsum()], rng.random(1001)
    clock = clock_of(lambda t: heights[np.searchsorted(edges, t, "right") - 1])
    assert clock(edges[-1]) == close(math.fsum(np.diff(edges) * heights[:-1]))


def test_two_square_waves_with_incommensurate_periods():
    clock = clock_of(lambda t: 1.0 * (t % 1 < 0.5) + math.e * (t % math.pi < 1))
    assert clock(3000.0) == close(1500 + math.e * time_on(3000.0, math.pi, 1))


@pytest.mark.parametrize("period", [math.sqrt(2), math.pi])
def test_equal_square_waves_whose_jumps_nearly_cancel(period):
    clock = clock_of(lambda t: 1.0 * (t % 1 < 0.5) + (t % period < period / 2))
    assert clock(100.0) == close(50 + time_on(100.0, period, period / 2))


@pytest.mark.parametrize("period", [2.0**-6, 2 ** (1 / 32) - 1, (2 ** (1 / 32) - 1) / 48])
def test_a_period_that_divides_a_panel(period):
    clock = clock_of(lambda t: 1.0 * (t % period < period / 2))
    assert clock(4.0) == close(time_on(4.0, period, period / 2))


@given(start=powers_of_ten(-12, 12), later=powers_of_ten(0.01, 6))
def test_a_lone_pulse_of_the_documented_width_is_found(start, later):
    end = start * 1.001
    clock = clock_of(lambda t: 1.0 * ((start <= t) & (t < end)))
    assert clock(start * later) == close(end - start)


@pytest.mark.parametrize("length", [2.0**-5, 2.0**-9, 1e-3])
@pytest.mark.parametrize("first", [0, 300])
def test_a_train_of_short_pulses_is_followed(length, first):
    clock = clock_of(lambda t: length + ((t % 1 < length) & (t >= first)))
    since = 1024 if first else 0  # a train that starts late may lose its first pulses
    # Each pulse ends at the first float past its length, which is later by under eps·t.
    ends = np.arange(since, 3000) + length
    ends = np.where(ends % 1 < length, np.nextafter(ends, np.inf), ends)
    assert clock(3000.0) - clock(since) == close((3000 - since) * length + math.fsum(ends % 1))


def test_a_function_of_numbers_alone():
    def schedule(t):
        if t % 1 < 0.25:
            return 2
        return math.exp(-(t % 1))

    assert clock_of(schedule)(500.0) == close(500 * (0.5 + math.exp(-0.25) - math.exp(-1)))


def test_the_rounding_of_a_schedule_is_not_taken_for_jumps():
    warm_up = Counted(lambda t: 1 - np.exp(-t))
    clock = clock_of(warm_up)
    assert clock(10.0) == close(9 + math.exp(-10))
    assert clock(1e-6) == close(1e-12 / 2 - 1e-18 / 6, 1e-9)  # ξ has ten digits there
    assert warm_up.values < 10**6
    single = clock_of(lambda t: np.float32(1 / (1 + t)))
    assert single(100.0) == close(math.log(101), 2.0**-24)


def test_the_schedule_is_never_read_past_t():
    assert clock_of(lambda t: 1 - t / 7.3)(7.3) == close(7.3 / 2)


@pytest.mark.parametrize(
    "schedule", [lambda t: 1 / (1 + t), lambda t: 1 - np.exp(-t), lambda t: t % 0.3 * (t % 1 < 0.1)]
)
def test_a_reading_does_not_depend_on_what_was_asked_before(schedule, rng):
    times, clock = 10 ** rng.uniform(-3, 3, 12), clock_of(schedule)
    assert [clock(t) for t in times] == [clock_of(schedule)(t) for t in times]


def test_records_of_a_smooth_schedule_cost_little_more_than_the_last():
    schedule = Counted(lambda t: 1 / (1 + t))
    clock = clock_of(schedule)
    clock(100.0)
    first = schedule.values
    for t in np.linspace(0, 100, 101):
        assert clock(t) == close(math.log1p(t))
    assert schedule.values < 1.1 * first < 150_000


@pytest.mark.parametrize(
    ("function", "t"),
    [
        (lambda t: 1.0 * (t % 1 < 0.5), 1e7),
        (lambda t: 1.0 * (t % 1 < 0.5), 1e300),
        (lambda t: 1.0 * (t % 0.7 < 0.5), 1e300),
        (lambda t: 1 + np.sin(t), 1e12),
        (lambda t: np.random.default_rng(0).random(np.shape(t)), 1.0),
        (lambda t: 1 + np.sin(1 / (abs(t - 1) + 1e-30)), 2.0),
    ],
)
def test_a_hopeless_schedule_is_refused_after_bounded_work(function, t):
    schedule = Counted(function)
    with pytest.raises(ValueError, match="schedule is too erratic"):
        clock_of(schedule)(t)
    assert schedule.values < 3e7


def test_an_endless_reading_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        clock_of(lambda t: t)(1e200)
    with pytest.raises(ValueError, match="finite t"):
        clock_of(lambda t: t)(math.inf)
    assert (clock_of(2.0)(math.inf), clock_of(0.0)(math.inf)) == (math.inf, 0)


def test_time_of_inverts_the_clock_and_stop_holds_it():
    clock = clock_of(lambda t: 1 / (1 + t), stop=50.0)
    assert clock(1e300) == 50
    for reading in (0.0, 1e-20, 3.0):
        assert clock.time_of(reading, 1e300) == close(math.expm1(reading))
    assert clock.time_of(60.0, 1e300) == 1e300
    assert clock_of(lambda t: 1.0 * (t % 1 < 0.5)).time_of(1.25, 10.0) == close(2.25)


def test_a_square_wave_gives_the_plain_flow_at_its_reading():
    net, data = problem()
    pulsed = rf.gradient_flow(net, data, 100, schedule=lambda t: 0.1 * (t % 1 < 0.5), record=2)
    plain = rf.gradient_flow(net, data, 5, record=2)
    np.testing.assert_allclose(pulsed.final.theta, plain.final.theta, rtol=0, atol=1e-11)
