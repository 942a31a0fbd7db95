"""Rounds a layer's weights in turn, and lets the rest make up for each error.

This is GPTQ (Frantar et al. 2022). Features are mostly the picture's brightness, which the network
must cancel to a small part of a level. Rounding each weight to its nearest value disturbs that,
while this leaves the error in directions that the features hardly take.
"""

from collections.abc import Callable, Iterable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from denoise.models.description import Layer
from training.network import Network
from training.rounding import MOST_INTEGER, nearest_fp8, quantise, shorten

_DAMPING = 0.01  # of the inputs' mean power, for what the examples did not show
_PLACES_A_SIDE = 12  # of each example are enough


def input_moments(
    net: Network, layers: Iterable[Layer], run: Callable[[], None]
) -> dict[Layer, Tensor]:
    """The second moments of each layer's im2col rows, over what `run` gives the network."""
    moments: dict[Layer, Tensor] = {}

    def add(layer: Layer, _: object, inputs: tuple[Tensor]) -> None:
        # Each of a step up's taps sees one cell, and makes a pixel of its own.
        side = net.weight_of(layer).shape[2]
        side, pixels = (1, side**2) if layer.kind == "up" else (side, 1)
        features = inputs[0].detach().float().nan_to_num(0, 0, 0)
        stride = features.shape[2] // _PLACES_A_SIDE | 1  # odd, to meet each tap of a step up
        rows = F.unfold(features, side, padding=side // 2, stride=stride)
        # Faint pictures count as much as harsh ones.
        rows = F.normalize(rows.flatten(1)).view_as(rows).transpose(0, 1).flatten(1)
        products = (rows @ rows.T).double()
        moments[layer] = products.kron(torch.eye(pixels).to(products)) + moments.get(layer, 0)

    hooks = [net.get_submodule(x.name).register_forward_pre_hook(partial(add, x)) for x in layers]
    run()
    for hook in hooks:
        hook.remove()
    return moments


def round_to_integers(weights: Tensor, moments: Tensor) -> Tensor:
    """An (outputs, inputs) matrix as values that `quantise` leaves as they are."""
    _, scales = quantise(weights, (0,))
    return scales * _round_in_turn(
        weights / scales, moments, lambda x: x.round().clamp_(-MOST_INTEGER, MOST_INTEGER)
    )


def round_to_mantissas(weights: Tensor, moments: Tensor, bits: int) -> Tensor:
    """The same for `shorten`."""
    return _round_in_turn(weights, moments, partial(shorten, bits=bits))


def round_to_fp8(weights: Tensor, moments: Tensor, mask: Tensor) -> Tensor:
    """The same for E4M3, with zeros outside the mask."""
    return _round_in_turn(weights, moments, nearest_fp8, mask)


def _round_in_turn(
    weights: Tensor,
    moments: Tensor,
    nearest: Callable[[Tensor], Tensor],
    mask: Tensor | None = None,
) -> Tensor:
    # The strongest inputs go first, while many others are left to make up for them.
    order = moments.diagonal().argsort(descending=True)
    damped = moments[order][:, order]
    damped.diagonal().add_(_DAMPING * moments.diagonal().mean() + 1e-12)
    factor = torch.linalg.cholesky(torch.linalg.cholesky(damped).cholesky_inverse(), upper=True)
    shares = (factor / factor.diagonal()[:, None]).float()
    columns = weights.T[order].contiguous()
    kept = torch.ones_like(columns) if mask is None else mask.T[order]
    for n, column in enumerate(columns):
        # An input's share of its own error is 1, so this also rounds its column.
        columns[n:].addr_(shares[n, n:], nearest(column) * kept[n] - column)
    return (nearest(columns) * kept)[order.argsort()].T
