import numpy as np
import pytest
import rhoflow as rf
from hypothesis import settings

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
