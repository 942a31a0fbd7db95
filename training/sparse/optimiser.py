"""The usual optimiser, for layers that must stay sparse and end as E4M3."""

from collections.abc import Callable

import torch
from torch import Tensor

from denoise.graph.fp8 import fp8_bits, weight_scale
from denoise.graph.sparsity import SparseWeights
from denoise.models.description import Layer
from training import compensation
from training.optimiser import Optimiser
from training.sparse.pruning import Projection, largest, prune

# How many of the inputs' strongest directions a step's projection spares. It needs more kept
# weights than that, and its memory grows with the square.
_RANK_SHARE, _MOST_RANK = 0.39, 448


class SparseOptimiser(Optimiser):
    """Every layer that it trains is sparse once `start_pruning` has run."""

    def start_pruning(self, run: Callable[[], None], dense: list[Layer], rounds: int) -> None:
        """Prune the layers that are still `dense`, to suit the inputs that `run` gives them."""
        self._moments: dict[Layer, Tensor] = {}
        self._projections: dict[Layer, Projection] = {}
        for layer, moments in compensation.input_moments(self._net, self.layers, run).items():
            # The weights are channels last, and the moments are not.
            order = torch.arange(len(moments)).view(-1, 9).T.flatten()
            self._moments[layer] = moments[order][:, order]
            if layer in dense:
                rows = self._rows(layer, self.master)
                rows.copy_(prune(rows, self._moments[layer], rounds))
        self._take_masks()

    def load_state(self, state: dict[str, Tensor]) -> None:
        super().load_state(state)
        self._take_masks()

    def _take_masks(self) -> None:
        for layer, moments in self._moments.items():
            mask = largest(self._rows(layer, self.master))
            rank = min(round(_RANK_SHARE * len(moments)), _MOST_RANK)
            self._projections[layer] = Projection(mask, moments, rank)
        self._publish()

    def _rows(self, layer: Layer, flat: Tensor) -> Tensor:
        """The layer's part of a tensor that is laid out as the master weights are."""
        weight = self._net.weight_of(layer)
        return flat[weight.storage_offset() :][: weight.numel()].view(len(weight), -1)

    def _descend(self, gradient: Tensor, factor: Tensor) -> None:
        for layer, projection in self._projections.items():
            rows = self._rows(layer, gradient)
            rows.copy_(projection.of_gradient(rows))
        before = self.master.clone()
        super()._descend(gradient, factor)
        step = self.master - before
        for layer, projection in self._projections.items():
            rows = self._rows(layer, step)
            rows.copy_(projection.of_step(rows))
        torch.add(before, step, out=self.master)

    def start_rounding(self, run: Callable[[], None]) -> None:
        """Nothing is rounded until `finish`, so training has the whole run."""

    def finish(self) -> dict[str, SparseWeights]:
        """Round the weights to E4M3, for the network too."""
        finished = {}
        for layer, projection in self._projections.items():
            rows, mask = self._rows(layer, self.master), projection.mask.bool()
            scale = weight_scale(rows.half().cpu().numpy())
            rounded = compensation.round_to_fp8(rows / scale, self._moments[layer], mask)
            rows.copy_(rounded * scale)
            shape = len(rows), 3, 3, -1
            kept = fp8_bits(rounded[mask].cpu().numpy()).reshape(shape)
            finished[layer.name] = SparseWeights(kept, mask.cpu().numpy().reshape(shape), scale)
        self._publish()
        return finished
