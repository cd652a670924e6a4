import numpy as np
import pytest
import rhoflow as rf
from hypothesis import settings
from rhoflow._base.stored.names import DYNAMICS
from rhoflow.runs import driver

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture(scope="session")
def penguins():
    return rf.datasets.penguins().split(test=0.3, seed=0, scale=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


def keys_within(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_within, value.values()))
    return set().union(*map(keys_within, value)) if isinstance(value, (list, tuple)) else set()


@pytest.fixture(autouse=True, scope="session")
def states_use_declared_keys():
    """Every run that any test makes saves its state only under names that are declared."""
    run_so_far = driver._Driver._run_so_far

    def checked(self):
        run = run_so_far(self)
        undeclared = keys_within(run.origin.stepper) - set(DYNAMICS[run.origin.dynamic].state)
        assert not undeclared
        return run

    driver._Driver._run_so_far = checked
