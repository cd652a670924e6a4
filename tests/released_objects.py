"""One object of each kind that users can pickle, and some numbers that it gives.

Release 0.2.0 ran this table to make format_1/objects.pickle, which holds each object's pickle and
its numbers. So the rows use only that release's public names, and are never to change.
"""

import numpy as np
import rhoflow as rf
from rhoflow import diffusion, estimators, families, policy

RNG = np.random.default_rng(0)
X = RNG.normal(size=(24, 3))
Y, LABELS = np.tanh(X[:, 0]), (X[:, 0] > 0).astype(int) + (X[:, 1] > 0)
MIXED = RNG.laplace(size=(300, 2)) @ [[1, 0.5], [0.2, 1]]
NET, DATA = rf.Network.random(4, 3, "tanh", bias=True, seed=0), rf.Dataset(X, Y)
LAW, GRID = rf.InfiniteNetwork(3, "erf"), diffusion.Grid([(-3, 3)], 32)
WELL = diffusion.Energy(diffusion.DoubleWell(), temperature=0.5)
POTENTIALS = (
    diffusion.Quadratic(),
    diffusion.Cosine(),
    diffusion.Gaussian(),
    diffusion.Radial(np.cos),
    diffusion.GaussianMixture([[0.0, 0, 0]], [1.0]),
    diffusion.Quadratic() + diffusion.DoubleWell(),
)


def predictions(model):
    return model(X)


def estimated(estimator):
    return estimator.predict(X)


def divergence():
    try:
        rf.sgd(NET.replace(activation="relu"), DATA, 1e5, step=1e3, seed=0, record=2)
    except rf.DivergenceError as error:
        return error


def relaxing():
    bump = np.exp(-((GRID.points[:, 0] - 1) ** 2))
    return diffusion.fokker_planck(WELL, GRID, bump, 5, record=11, keep=True)


def streamed():
    online = rf.ica.Online(2)
    online.update(MIXED)
    return online


def more_of(online):
    online.update(MIXED)
    return online.unmixing


def with_module():
    import torch

    return NET.replace(activation=torch.nn.ELU())


def torch_outputs(module):
    import torch

    return module(torch.tensor(X)).detach().numpy()


OBJECTS = {
    "network": (lambda: NET, predictions),
    "fitted": (lambda: NET.replace(activation=np.arctan), predictions),
    "piecewise": (lambda: NET.replace(activation=rf.PiecewiseLinear([0, 1], [0, 2])), predictions),
    "polynomial": (lambda: NET.replace(activation=rf.Polynomial([0, 1, 1])), predictions),
    "radial": (lambda: rf.Network.random(4, 3, rf.Radial(), seed=0), predictions),
    "law": (lambda: LAW, lambda law: rf.ntk(law, X[:3])),
    "data": (lambda: DATA, lambda data: rf.loss(NET, data)),
    "classes": (lambda: rf.Dataset(X, LABELS, loss="softmax"), lambda data: data.classes),
    "teacher": (lambda: rf.GaussianTeacher(NET, noise=0.1), lambda data: rf.loss(NET, data)),
    "two gaussians": (lambda: rf.TwoGaussians(3, 0.5), lambda data: rf.loss(NET, data)),
    "multi index": (lambda: rf.MultiIndex(3, np.ravel, k=1), lambda data: rf.loss(NET, data)),
    "optimizers": (lambda: (rf.Adam(0.8), rf.Momentum(0.7)), lambda o: [o[0].beta1, o[1].beta]),
    "run": (
        lambda: rf.sgd(NET, DATA, 1, step=0.1, seed=0, record=3, observe={"n": np.size}),
        lambda run: run.resume(2, observe={"n": np.size}).predict(X),
    ),
    "kernel run": (lambda: rf.kernel_flow(LAW, DATA, 1, record=3), estimated),
    "mean field": (lambda: rf.mean_field(LAW, DATA, 0.1, tol=0.05, record=2), estimated),
    "reduced run": (
        lambda: rf.reduced.two_gaussians(LAW, rf.TwoGaussians(3, 0.5), 0.1, width=4, record=2),
        lambda run: run.final.w,
    ),
    "divergence": (divergence, lambda error: error.run.loss[0]),
    "spectrum": (lambda: rf.ntk_spectrum(LAW, 4), lambda spectrum: spectrum.eigenvalues),
    "function": (lambda: rf.loss, lambda loss: loss(NET, DATA)),
    "observers": (
        lambda: (rf.kernel_drift(NET, X), rf.kernel_alignment(DATA)),
        lambda observers: [each(NET.replace(a=2 * NET.a)) for each in observers],
    ),
    "potentials": (lambda: POTENTIALS, lambda potentials: [each(X) for each in potentials]),
    "grid run": (relaxing, lambda run: run.resume(6).final),
    "family": (families.Gaussian, lambda family: family.fisher([0.0, 2.0])),
    "mdp": (
        lambda: policy.MDP(np.full((2, 2, 2), 0.5), [[0, 1], [2, 0]], discount=0.9),
        lambda mdp: mdp.gradient(np.zeros((2, 2))),
    ),
    "policy": (
        lambda: policy.Policy(NET, 0.5, np.array([[-1.0], [1.0]])),
        lambda chosen: chosen(X[0]),
    ),
    "unmixing": (lambda: rf.ica.unmix(MIXED), lambda found: found(MIXED[:5])),
    "online ica": (streamed, more_of),
    "regressor": (
        lambda: estimators.TwoLayerRegressor(width=4, t=1, random_state=0).fit(X, Y),
        estimated,
    ),
    "classifier": (
        lambda: estimators.TwoLayerClassifier(width=4, t=1, random_state=0).fit(X, LABELS),
        lambda classifier: classifier.predict_proba(X),
    ),
    "kernel regressor": (lambda: estimators.KernelLimitRegressor().fit(X, Y), estimated),
    "ica": (lambda: estimators.NaturalICA().fit(MIXED), lambda ica: ica.transform(MIXED[:5])),
}
TORCH_OBJECTS = {
    "module as activation": (with_module, predictions),
    "erf module": (lambda: NET.replace(activation="erf").to_torch(), torch_outputs),
    "sin module": (lambda: NET.replace(activation="sin").to_torch(), torch_outputs),
}
