"""Whitened steps over one flat buffer; those of hidden layers are then orthogonalised (Muon).

The network itself holds half-precision views of a copy of that buffer. So a step casts nothing
layer by layer, and trains the very arithmetic that the product runs.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby

import torch
from torch import Tensor

from training import compensation
from training.network import Network
from training.recipe import Recipe
from training.rounding import quantise, shorten
from training.whitening import Whitener

_HALF_MANTISSA_BITS = 10
_LEAST_LOSS_SCALE, _FIRST_LOSS_SCALE, _LARGEST_LOSS_SCALE = 2.0, 2.0**13, 2.0**18


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring every singular value near 1, by Keller Jordan's quintic Newton-Schulz iteration."""
    x = matrices / (matrices.square().sum((1, 2), keepdim=True).sqrt() + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x


@contextmanager
def _tensor_core_products() -> Iterator[None]:
    """TF32 is as precise as the gradients. It is too coarse for the simulator's pictures."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


def _channels_last(weight: Tensor) -> Tensor:
    return weight.permute(0, 2, 3, 1).flatten()


class Optimiser:
    def __init__(
        self, net: Network, recipe: Recipe, device: torch.device, dtype: torch.dtype
    ) -> None:
        """Take over `net`, moving it to `device` and `dtype`. Frozen weights stay as they are."""
        self.recipe, self._net = recipe, net
        exact = {name: each.data for name, each in net.named_parameters() if each.requires_grad}
        layers = {f"{layer.name}.weight": layer for layer in net.description.layers}
        first, *_, last = layers
        ends = [name for name in (first, last) if name in exact]
        hidden = sorted((name for name in exact if name not in ends), key=lambda n: exact[n].shape)
        self.layers = [layers[name] for name in ends + hidden]
        self.master = torch.cat([_channels_last(exact[name]) for name in ends + hidden]).to(device)
        self.working = self.master.to(dtype, copy=True)

        net.to(device, dtype)
        self.parameters = [net.get_parameter(name) for name in ends + hidden]
        views = self.working.split([weight.numel() for weight in self.parameters])
        for weight, view in zip(self.parameters, views, strict=True):
            outputs, inputs, height, width = weight.shape
            weight.data = view.view(outputs, height, width, inputs).permute(0, 3, 1, 2)

        self.ends = sum(exact[name].numel() for name in ends)
        shapes: list[tuple[int, ...]]
        shapes = [(1, len(exact[name]), exact[name][0].numel()) for name in ends]
        # Layers of one shape lie together, and are stepped as one batch. Their taps and inputs
        # are too many to whiten together.
        shapes += [
            (len(list(names)), shape[0], shape[2:].numel(), shape[1])
            for shape, names in groupby(hidden, key=lambda name: exact[name].shape)
        ]
        self._in_8_bits = [
            layers[name] for name in hidden if recipe.wide_bits == 8 and net.is_wide(layers[name])
        ]
        # Runs of wide layers that are alike, as (layer, first axis, taps, second axis).
        self._wide: list[tuple[slice, tuple[int, ...], tuple[int, int]]] = []
        start = self.ends
        for (shape, axis), run in groupby(
            hidden, lambda n: (exact[n].shape, layers[n].output_axis)
        ):
            names = list(run)
            part = slice(start, start := start + len(names) * shape.numel())
            if layers[names[0]] in self._in_8_bits:
                self._wide.append((part, (len(names), shape[0], -1, shape[1]), (0, 1 + 2 * axis)))
        self.whiteners = [Whitener(shape, device) for shape in shapes]
        self.overflows = torch.zeros((), device=device)
        self.rate = torch.zeros((), device=device)  # the schedule's factor, 0..1
        self.loss_scale = torch.full((), _FIRST_LOSS_SCALE, device=device)
        # Whether the network gets rounded weights. A tensor can change after a graph is captured.
        self.rounds = torch.ones((), dtype=torch.bool, device=device)

    def state(self) -> dict[str, Tensor]:
        """Without the whiteners' statistics, which a hundred steps bring back."""
        return {name: getattr(self, name) for name in ("master", "overflows", "loss_scale")}

    def load_state(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])
        self._publish()

    def _publish(self) -> None:
        """Give the network the master weights, rounded as they will ship if `rounds` is set."""
        rounded = self.master.clone()
        if self.recipe.mantissa_bits < _HALF_MANTISSA_BITS:
            rounded[self.ends :] = shorten(self.master[self.ends :], self.recipe.mantissa_bits)
        for part, shape, axes in self._wide:
            rounded[part] = torch.mul(*quantise(self.master[part].view(shape), axes)).flatten()
        self.working.copy_(torch.where(self.rounds, rounded, self.master))

    def start_rounding(self, run: Callable[[], None]) -> None:
        """Move the master weights to the rounded values that best suit what `run` shows."""
        net, bits = self._net, self.recipe.mantissa_bits
        layers = net.description.layers[1:-1] if bits < _HALF_MANTISSA_BITS else self._in_8_bits
        for layer, moments in compensation.input_moments(net, layers, run).items():
            view = net.weight_of(layer).transpose(0, layer.output_axis)
            master = self.master.as_strided(view.shape, view.stride(), view.storage_offset())
            weights = master.flatten(1)
            if layer in self._in_8_bits:
                weights = compensation.round_to_integers(weights, moments)
            else:
                weights = compensation.round_to_mantissas(weights, moments, bits)
            master.copy_(weights.reshape(master.shape))
        self.rounds.fill_(True)
        self._publish()

    def step(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss * self.loss_scale, self.parameters)
        with torch.no_grad():
            gradient = torch.cat([_channels_last(g) for g in gradients]).float()
            length = torch.linalg.vector_norm(gradient)
            overflowed = ~length.isfinite()
            self.overflows += overflowed
            self.loss_scale.mul_(1.001 - 0.5 * overflowed).clamp_(1, _LARGEST_LOSS_SCALE)
            gradient = (gradient / (length + 1e-12)).masked_fill_(overflowed, 0)
            with _tensor_core_products():
                # Orthogonalised, the momentum alone would make a step of full length.
                self._descend(gradient, self.rate * ~overflowed)
            self._publish()

    def has_diverged(self) -> bool:
        """Whether overflows have left a loss scale at which the gradients vanish in fp16."""
        return self.loss_scale.item() < _LEAST_LOSS_SCALE

    def _descend(self, gradient: Tensor, factor: Tensor) -> None:
        sizes = [whitener.power.numel() for whitener in self.whiteners]
        stacks = zip(self.whiteners, gradient.split(sizes), self.master.split(sizes), strict=True)
        for whitener, part, weights in stacks:
            update, rate = whitener.direction(part), self.recipe.adam_rate
            if weights.storage_offset() >= self.ends:
                update, rate = orthogonalise(update.flatten(2)).flatten(), self.recipe.muon_rate
                update = torch.add(update, weights, alpha=self.recipe.weight_decay)
            weights.addcmul_(update.flatten(), factor, value=-rate)

    def realign(self) -> None:
        for whitener in self.whiteners:
            whitener.realign()
