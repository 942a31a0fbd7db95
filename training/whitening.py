"""Adam's step, taken in the eigenbasis of the gradients (SOAP, Vyas et al. 2024).

Neighbouring pixels and channels are much alike, so a few directions hold nearly all of a layer's
gradient. Fine detail and colour lie in the others, which learn only once those are scaled up.
"""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_FLOOR = 1e-6  # of the mean power: directions below it hold only rounding error


def _rotate(x: Tensor, bases: Sequence[Tensor]) -> Tensor:
    """Multiply each axis after the first by its matrix. Each product moves its axis to the end."""
    shape = x.shape
    for basis in bases:
        x = x.reshape(len(x), basis.shape[1], -1).mT @ basis
    return x.view(shape)


def _covariance(x: Tensor, axis: int) -> Tensor:
    rows = x.view(len(x), prod(x.shape[1:axis]), x.shape[axis], -1)
    if rows.shape[3] == 1:
        rows = rows.transpose(1, 3)
    return (rows @ rows.mT).sum(1)


class Whitener:
    """For a stack of layers, (count, *axes). Its statistics are held in the eigenbasis."""

    def __init__(self, shape: Sequence[int], device: torch.device) -> None:
        count, *axes = shape
        self.momentum = torch.zeros(*shape, device=device)
        self.power = torch.zeros(*shape, device=device)
        self.bases = [torch.eye(size, device=device).repeat(count, 1, 1) for size in axes]
        self.covariances = [torch.zeros_like(basis) for basis in self.bases]

    def direction(self, gradient: Tensor) -> Tensor:
        """Take in a gradient, and give the way up: about 1 an element where gradients agree."""
        gradient = _rotate(gradient.view(self.power.shape), self.bases)
        for axis, covariance in enumerate(self.covariances, 1):
            covariance.lerp_(_covariance(gradient, axis), 1 - _MEMORY)
        self.momentum.lerp_(gradient, 1 - _MOMENTUM)
        # The warm-up stands in for bias correction.
        self.power.lerp_(gradient.square(), 1 - _MEMORY)
        floor = _FLOOR * self.power.mean(tuple(range(1, gradient.ndim)), keepdim=True) + 1e-30
        ahead = gradient.lerp_(self.momentum, _MOMENTUM).mul_((self.power + floor).rsqrt_())
        return _rotate(ahead, [basis.mT for basis in self.bases])

    def realign(self) -> None:
        """Turn the bases to the gradients of late. A CUDA graph cannot hold this."""
        turns = []
        for basis, covariance in zip(self.bases, self.covariances, strict=True):
            values, turn = torch.linalg.eigh(covariance.double())
            basis.copy_(basis.double() @ turn)
            covariance.copy_(values.diag_embed())
            turns.append(turn.float())
        self.momentum.copy_(_rotate(self.momentum, turns))
        self.power.copy_(_rotate(self.power, [turn.square() for turn in turns]))
