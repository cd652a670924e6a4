import numpy as np
import pytest
import rhoflow as rf
from rhoflow.estimators import (
    KernelLimitRegressor,
    NaturalICA,
    TwoLayerClassifier,
    TwoLayerRegressor,
)
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

NETWORKS = [
    kind(width, solver=solver)
    for kind in (TwoLayerRegressor, TwoLayerClassifier)
    for solver, width in (("sgd", 100), ("flow", 20), ("natural", 10))
]


@parametrize_with_checks([*NETWORKS, KernelLimitRegressor(), NaturalICA()])
@pytest.mark.filterwarnings(
    "ignore:the .* channels have rank", "ignore::sklearn.exceptions.SkipTestWarning"
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "load", [datasets.load_digits, datasets.load_breast_cancer, datasets.load_diabetes]
)
def test_the_defaults_score_as_well_on_raw_data_as_an_mlp_on_scaled(load):
    X, y = load(return_X_y=True)
    if load is datasets.load_diabetes:
        ours, theirs = (
            TwoLayerRegressor,
            TransformedTargetRegressor(MLPRegressor(random_state=0), transformer=StandardScaler()),
        )
    else:
        ours, theirs = TwoLayerClassifier, MLPClassifier(random_state=0)
    splits = ShuffleSplit(4 if load is datasets.load_digits else 20, test_size=0.25, random_state=0)
    peer = cross_val_score(make_pipeline(StandardScaler(), theirs), X, y, cv=splits).mean()
    assert cross_val_score(ours(random_state=0), X, y, cv=splits).mean() > peer - 0.005


@pytest.mark.parametrize(
    ("last", "grid"),
    [
        (TwoLayerClassifier(random_state=0), {"solver": ["sgd", "flow", "natural"]}),
        (TwoLayerRegressor(random_state=0), {"width": [10, 50]}),
        (KernelLimitRegressor(), {"activation": ["relu", "erf"]}),
    ],
)
def test_in_a_pipeline_and_a_parallel_search(last, grid):
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(NaturalICA(3, random_state=0), last)
    named = {f"{pipeline.steps[-1][0]}__{name}": values for name, values in grid.items()}
    order = np.random.default_rng(0).permutation(len(y))
    search = GridSearchCV(pipeline, named, cv=3, n_jobs=2).fit(X.iloc[order], y.iloc[order])
    assert search.cv_results_["mean_test_score"].min() > 0.85


def test_the_kernel_regressor_is_kernel_ridge_regression(rng):
    X, Z, y = rng.normal(size=(30, 4)), rng.normal(size=(5, 4)), 7 + 3 * rng.normal(size=(30, 2))
    model, rates = rf.InfiniteNetwork(4, b_std=1), {"w": 1 / 4}
    weights = np.linalg.solve(rf.ntk(model, X, rates=rates) + 30 * 0.01 * np.eye(30), y - y.mean(0))
    mean, std = KernelLimitRegressor(ridge=0.01, scale=False).fit(X, y).predict(Z, return_std=True)
    np.testing.assert_allclose(mean, y.mean(0) + rf.ntk(model, Z, X, rates=rates) @ weights, 1e-6)
    np.testing.assert_allclose(std[:, 0] / std[:, 1], y[:, 0].std() / y[:, 1].std())


def test_the_regressor_estimates_its_noise(rng):
    X = rng.normal(size=(3000, 3))
    quiet, noisy = (
        TwoLayerRegressor(random_state=0).fit(X, np.sin(X[:, 0]) + noise * rng.normal(size=3000))
        for noise in (0, 0.658)
    )
    assert quiet.penalty_ < 0.02
    assert noisy.penalty_ == pytest.approx(0.5, abs=0.1)  # sin G has the variance 0.658²


def test_ica_separates_and_goes_back(rng):
    mixing = rng.normal(size=(3, 3))
    X = rng.laplace(size=(5000, 3)) @ mixing.T + 9
    ica = NaturalICA(random_state=0).fit(X)
    assert rf.ica.amari_index(ica.components_ @ mixing) < 0.03
    np.testing.assert_allclose(ica.inverse_transform(ica.transform(X)), X)


@pytest.mark.parametrize("kind", [TwoLayerRegressor, TwoLayerClassifier])
def test_the_natural_solver_minimises_the_penalised_loss(kind, rng):
    X = rng.normal(size=(40, 2))
    y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=40)
    y = (y - y.mean()) / y.std() if kind is TwoLayerRegressor else (y > 0).astype(int)
    options = {"solver": "natural", "scale": False, "random_state": 0}
    fit = kind(4, "tanh", penalty=2.0, t=100, step=0.5, **options).fit(X, y)

    def objective(theta):
        a, w, b = theta[:, :-3], theta[:, -3:-1], theta[:, -1]
        f = np.tanh(X @ w.T + b) @ a / 2  # α/N
        if kind is TwoLayerRegressor:
            losses = (y - f[:, 0]) ** 2 / 2
        else:
            losses = np.logaddexp(*f.T) - f[np.arange(40), y]
        return losses.mean() + 2.0 / 80 * ((a**2).sum() + 2 * (w**2).sum() + (b**2).sum())

    theta = fit.network_.theta
    moves = 1e-6 * np.eye(theta.size).reshape(-1, *theta.shape)
    assert max(abs(objective(theta + m) - objective(theta - m)) / 2e-6 for m in moves) < 1e-4
    assert np.abs(theta).max() > 0.3
    assert (fit.penalty_, kind(4, **options).fit(X, y).penalty_) == (2.0, 0.0)
