"""A small, sound call of each public function: {function: its leading arguments and keywords}."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import rhoflow as rf
from every_dynamic import (
    DATA,
    ERF,
    LINE,
    MDP,
    NET,
    TEACHER,
    WELL,
    W,
    X,
    bump,
    distance,
    product,
    wave,
)
from rhoflow import diffusion as df
from rhoflow import families, ica, policy, reduced

LAW, NORMAL = rf.InfiniteNetwork(3), families.Gaussian()
RHO = LINE.density(bump)
SHORT = {"record": 2}
MIXED = np.sin(np.arange(1.0, 601) ** 2).reshape(300, 2) @ W[:2, :2]
RELAXING = df.fokker_planck(WELL, LINE, RHO, 3, keep=True)
KEPT = rf.gradient_flow(NET, DATA, 1, record=3, keep=True)
PLANAR = rf.Network(W[:, 0], W[:, :2]), rf.Dataset(X[:, :2], np.sign(X[:, 2]))
TINY = rf.Network(W[:, 0], W[:, :1], activation="tanh"), rf.Dataset(X[:, :1], X[:, 1])
PREDICTOR = rf.kernel_flow(LAW, DATA, 1).final


def call(*leading, **keywords):
    return leading, keywords


CALLS = {
    **dict.fromkeys((rf.Adam, rf.AdamW, rf.Kinetic, rf.Momentum, rf.Muon, rf.SAM, rf.Sign), call()),
    rf.Optimizer: call(lambda v, theta, state, t: v),
    rf.Dataset: call(X, X[:, 0]),
    rf.Huber: call(),
    rf.Loss: call(value=np.subtract, residual=np.subtract),
    DATA.split: call(seed=0),
    rf.GaussianTeacher: call(NET, cov=W[:3, :3] @ W[:3, :3].T),
    TEACHER.sample: call(4, seed=0),
    rf.TwoGaussians: call(3, 0.5),
    rf.MultiIndex: call(3, product, 2),
    rf.Sampler: call(lambda rng, n: (np.ones((n, 3)), np.ones(n)), 3),
    rf.InfiniteNetwork: call(3),
    LAW.sample: call(4, seed=0),
    LAW.quadrature: call(4, seed=0),
    rf.Network: call(W[:, 0], W, W[:, 1], mass=W[:, 2] ** 2),
    rf.Network.random: call(4, 3, seed=0),
    NET.__call__: call(X),
    PREDICTOR.__call__: call(X),
    PREDICTOR.variance: call(X),
    rf.PiecewiseLinear: call(np.arange(3.0), W[0, :3]),
    rf.Polynomial: call(W[0]),
    rf.Polynomial.hermite: call(2),
    rf.Radial: call(),
    rf.Unit: call(np.inner, np.inner),
    rf.activation: call(wave),
    rf.hermite_coefficients: call(wave, 3),
    **dict.fromkeys(
        (rf.loss, rf.velocity, rf.potential, rf.interaction, rf.first_variation), call(NET, DATA)
    ),
    **dict.fromkeys((rf.hessian, rf.fisher, rf.sharpness), call(NET, DATA)),
    **dict.fromkeys((rf.lowest_particle, rf.optimality_gap), call(NET, DATA, starts=2, seed=0)),
    rf.hessian_blocks: call(NET, X[0]),
    rf.ntk: call(NET, X, X[:3]),
    rf.nngp: call(LAW, X, X[:3]),
    rf.ntk_operator: call(LAW, X),
    rf.ntk_spectrum: call(LAW, 3),
    rf.kernel_alignment: call(DATA),
    rf.kernel_drift: call(NET, X),
    rf.natural_step: call(NET, DATA, damping=0.1),
    rf.sgd: call(NET, DATA, 0.1, seed=0, **SHORT),
    rf.gradient_flow: call(NET, DATA, 0.1, **SHORT),
    rf.langevin: call(NET, DATA, 0.1, temperature=0.1, seed=0, **SHORT),
    rf.kernel_flow: call(LAW, DATA, 0.1, **SHORT),
    rf.natural_gradient: call(NET, DATA, 0.1, max_steps=2, seed=0, **SHORT),
    rf.mean_field: call(LAW, DATA, 0.01, tol=0.1, max_width=16, **SHORT),
    rf.measure_bound: call(
        lambda dim: (LAW, DATA), 0.01, widths=[2, 4], steps=[0.01], dims=[3], repeats=2
    ),
    KEPT.resume: call(2.0),
    rf.log_times: call(1.0),
    rf.wasserstein: call(X, X[::-1] + 1),
    rf.sliced_wasserstein: call(X, X[::-1] + 1, seed=0),
    **dict.fromkeys((df.Cosine, df.DoubleWell, df.Gaussian), call()),
    df.Quadratic: call(W[0] ** 2, W[1]),
    df.GaussianMixture: call(W),
    df.Polynomial: call(W[0]),
    df.Radial: call(np.cos),
    df.Function: call(bump),
    df.Force: call(np.negative),
    df.DoubleWell().gradient: call(X),
    df.Energy: call(bump),
    df.NetworkEnergy: call(*TINY, temperature=0.5, weight_decay=1.0),
    df.Grid: call(np.array([[0.0, 1.0]]), 4),
    LINE.density: call(RHO),
    df.simulate: call(WELL, X, 0.1, step=0.05, seed=0, **SHORT),
    df.fokker_planck: call(WELL, LINE, RHO, 0.1, **SHORT),
    df.jko: call(WELL, LINE, RHO, 0.1, step=0.05, **SHORT),
    df.stationary: call(WELL, LINE),
    df.spectral_gap: call(WELL, LINE),
    df.entropy: call(LINE, RHO),
    df.free_energy: call(WELL, LINE, RHO),
    **dict.fromkeys((df.kl_divergence, df.wasserstein), call(LINE, RHO, RHO[::-1])),
    df.interpolate: call(LINE, RHO, RHO[::-1], 0.5),
    df.relaxation: call(WELL, LINE, RELAXING),
    df.duality_gap: call(
        rf.Network.random(200, 1, "tanh", seed=0),
        TINY[1],
        temperature=0.5,
        weight_decay=1.0,
        seed=0,
    ),
    families.Categorical: call(3),
    families.Gaussian: call(),
    families.Family: call(np.subtract, fisher=np.ones_like),
    NORMAL.score: call(np.ones(2), X[:, 0]),
    NORMAL.natural: call(np.ones(2), W[0, :2]),
    families.descend: call(NORMAL, distance, np.ones(2), 0.01, **SHORT),
    families.estimate: call(NORMAL, X[:, 0], np.ones(2), **SHORT),
    ica.Online: call(W[:2, :2]),
    ica.unmix: call(MIXED, seed=0),
    ica.amari_index: call(W[:3, :3]),
    policy.MDP: call(MDP.transitions, MDP.rewards),
    MDP.gradient: call(W[:2, :2]),
    policy.policy_gradient: call(MDP, W[:2, :2], 0.1, **SHORT),
    policy.train: call("CartPole-v1", 1, samples=10, seed=0),
    **dict.fromkeys((reduced.Reduced, reduced.Overlaps), call(W[:, 0], W)),
    reduced.multi_index: call(
        LAW, rf.MultiIndex(3, product, 2, inputs="hypercube"), 0.01, width=2, **SHORT
    ),
    reduced.two_gaussians: call(LAW, rf.TwoGaussians(3, 0.5), 0.01, width=2, **SHORT),
    reduced.saad_solla: call(ERF, TEACHER, 0.01, **SHORT),
    rf.Checkpoint: call("absent.npz", trust="observe"),
    rf.load: call("absent.npz"),
    rf.read_table: call("absent.csv", "y"),
    rf.threads: call(1),
    rf.sweep: call(abs, [], executor=ThreadPoolExecutor(1)),
    rf.plot.animate: call(KEPT),
    rf.plot.compare: call({"run": KEPT}),
    rf.plot.decision_regions: call(*PLANAR),
    rf.plot.density: call(LINE, RHO),
    rf.plot.fit: call(*TINY),
    rf.plot.histogram: call(NET),
    rf.plot.particles: call(NET),
    rf.plot.overlay: call(KEPT, KEPT),
    rf.join: call([KEPT, KEPT]),
    rf.to_frame: call({"run": KEPT}),
    rf.plot.heat_map: call(
        pd.DataFrame({"n": [1, 2], "alpha": 0.5, "loss": [1, 30]}), "n", "alpha", "loss"
    ),
    rf.plot.paths: call(KEPT),
    rf.plot.summary: call(NET, {"run": KEPT}, DATA),
}
# Results and errors, which users get and do not make; and what has no named argument.
UNCALLED = {
    *(rf.Run, rf.DivergenceError, rf.ToleranceError, rf.RankError, rf.KernelPredictor),
    *(rf.build_info, rf.plot.panels, ica.Unmixing, policy.Policy),
}


def called(function, given):
    parameters = inspect.signature(function).parameters.values()
    leading = [p.name for p in parameters if p.kind == p.POSITIONAL_ONLY]
    keywords = {name: value for name, value in given.items() if name not in leading}
    return function(*map(given.get, leading), **keywords)


def arguments(function):
    leading, keywords = CALLS[function]
    signature = inspect.signature(function)
    names = [p.name for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    return names, dict(zip(names, leading, strict=False)) | keywords
