"""Chooses which weights a layer keeps, and keeps later steps to those.

Weights are (outputs, inputs) matrices, and `moments` are the second moments of their inputs.
"""

import torch
from torch import Tensor

from denoise.graph.sparsity import GROUP, KEPT

_DAMPING = 0.001  # of each input's power: about what rounding it to FP8 adds
_FIRST_PENALTY, _LAST_PENALTY = 0.003, 30.0


def largest(weights: Tensor) -> Tensor:
    """The 2:4 mask that keeps the largest weights."""
    sizes = weights.abs().reshape(-1, GROUP)
    mask = torch.zeros_like(sizes, dtype=torch.bool)
    return mask.scatter_(1, sizes.topk(KEPT).indices, True).view(weights.shape)


def prune(weights: Tensor, moments: Tensor, rounds: int) -> Tensor:
    """Sparse weights whose results are close to those of `weights`.

    This is ADMM with a rising penalty (ALPS, Meng et al. 2024). Neighbouring taps and channels see
    much the same, so the kept weights can make up for most of what the others did.
    """
    norms = (moments.diagonal() + 1e-6 * moments.diagonal().mean() + 1e-12).sqrt()
    powers, basis = torch.linalg.eigh(moments / norms / norms[:, None])
    norms, powers, basis = norms.float(), powers.float() + _DAMPING, basis.float()
    sparse = weights * norms
    wanted, dual = sparse @ basis * powers, torch.zeros_like(sparse)
    for n in range(rounds):
        penalty = _FIRST_PENALTY * (_LAST_PENALTY / _FIRST_PENALTY) ** ((n + 1) / rounds)
        dense = (wanted + (penalty * sparse - dual) @ basis) / (powers + penalty) @ basis.T
        sparse = dense + dual / penalty
        sparse *= largest(sparse)
        dual += penalty * (dense - sparse)
    return sparse / norms


class Projection:
    """Moves a step onto the kept weights, and leaves its effect on the strongest inputs as it was.

    A whitened step is tiny in those few directions. Merely masking it would spill into them, and
    then only a very low learning rate would do.
    """

    def __init__(self, mask: Tensor, moments: Tensor, rank: int) -> None:
        powers, basis = torch.linalg.eigh(moments)
        weak = len(powers) - rank
        floor = powers[weak - 1].clamp(min=1e-12)
        self.mask, self._basis = mask.float(), basis[:, weak:].float().contiguous()
        slack = (floor / (powers[weak:] - floor).clamp(min=1e-3 * floor)).float().diag()
        grams = torch.stack([self._basis.T * row @ self._basis for row in self.mask])
        self._inverses = torch.linalg.inv(grams + slack)

    def _made_up(self, values: Tensor) -> Tensor:
        return (self._inverses @ (values @ self._basis)[..., None])[..., 0] @ self._basis.T

    def of_step(self, step: Tensor) -> Tensor:
        return (step + self._made_up(step * (1 - self.mask))) * self.mask

    def of_gradient(self, gradient: Tensor) -> Tensor:
        """The transpose of `of_step`, by the chain rule."""
        kept = gradient * self.mask
        return kept + self._made_up(kept) * (1 - self.mask)
