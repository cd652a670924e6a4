"""Modular addition in torch, with the gradient written out and its fused AdamW.

The first layer is a dense product or an embedding, chosen separately for each direction.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import torch

from ..cases import Array, Grokking


def variants(case: Grokking, dtype: str) -> list[Callable[[], Array]]:
    a0, w0, X, y = map(torch.from_numpy, case.arrays(dtype))
    pairs = X.nonzero()[:, 1].reshape(-1, 2)
    left, right = pairs.T.contiguous()
    z, units, delta = (X.new_empty(len(X), case.width) for _ in range(3))

    @torch.inference_mode()
    def descend(embeds: bool, scatters: bool) -> Array:
        a, table = a0.clone(), w0.T.contiguous()
        # These hold N times the gradient of L, which is minus rhoflow's velocity.
        a.grad, table.grad = torch.empty_like(a), torch.empty_like(table)
        optimizer = torch.optim.AdamW([a, table], case.step, weight_decay=case.decay, fused=True)
        for _ in range(case.steps):
            if embeds:
                torch.index_select(table, 0, left, out=z)
                z.add_(torch.index_select(table, 0, right, out=units))
            else:
                torch.mm(X, table, out=z)
            torch.square(z, out=units)
            errors = torch.addmm(y, units, a, beta=-1 / len(X), alpha=1 / (len(X) * case.width))
            torch.mm(units.T, errors, out=a.grad)
            torch.mm(errors, 2 * a.T, out=delta).mul_(z)
            if scatters:
                table.grad.zero_().index_add_(0, left, delta).index_add_(0, right, delta)
            else:
                torch.mm(X.T, delta, out=table.grad)
            optimizer.step()
        return torch.cat([a, table.T], dim=1).numpy()

    return [partial(descend, *choice) for choice in product((False, True), repeat=2)]
