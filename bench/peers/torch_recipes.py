"""SAM, Muon and dropout in torch, with the gradient written out and arrays updated in place."""

from collections.abc import Callable

import torch

from ..cases import Array, Recipe


def variants(case: Recipe, dtype: str) -> list[Callable[[], Array]]:
    a0, w0, X, y = map(torch.from_numpy, case.arrays(dtype))
    units = X.new_empty(case.samples, case.width)
    draws = torch.empty(units.shape, dtype=torch.float32)
    scale = 1 / (1 - case.dropout) if case.method == "dropout" else 1.0

    def velocity(theta: torch.Tensor) -> torch.Tensor:
        a, w = theta[:, :1], theta[:, 1:]
        torch.mm(X, w.T, out=units).relu_()
        if case.method == "dropout":
            units.mul_(draws.uniform_().ge_(case.dropout))
        u = (y - units @ a * (scale / case.width)) * (scale / case.samples)
        outer = units.T @ u
        return torch.cat([outer, a * (units.sign_().T @ (u * X))], dim=1)

    @torch.inference_mode()
    def descend() -> Array:
        theta = torch.cat([a0, w0], dim=1)
        momentum = torch.zeros_like(theta)
        for _ in range(case.steps):
            v = velocity(theta)
            if case.method == "SAM":
                v = velocity(theta - case.radius / v.norm() * v)
            if case.method == "Muon":
                v.copy_(momentum.mul_(case.beta).add_(v))
                left, _, right = torch.linalg.svd(v[:, 1:], full_matrices=False)
                v[:, 1:] = left @ right
            theta.add_(v, alpha=case.step)
        return case.moved(theta[:, :1], theta[:, 1:])

    return [descend]
