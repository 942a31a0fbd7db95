"""A run that makes a model's sparse weights. The model's other layers stay as they are."""

import fnmatch
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from denoise import models
from denoise.models import sparse, weights
from denoise.models.description import Description, Layer
from training import network
from training.dataset import Dataset
from training.encoding import INPUTS
from training.loop import Loop, working_type
from training.pool import Pool
from training.recipe import Recipe
from training.sparse.optimiser import SparseOptimiser
from training.trainer import Trainer

_CALIBRATION_BATCH = 32


@dataclass(frozen=True)
class SparseRecipe(Recipe):
    """`teacher` is the model to prune; by default, the tier's. `start` is sparse weights for it."""

    layers: str = "*"  # patterns for the names of those to prune, with commas between
    pruning_rounds: int = 150
    clip: float = 0.0
    weight_decay: float = 0.0
    wide_bits: int = 16
    muon_rate: float = 0.001
    decay_share: float = 1.0


class _TeachersAnswers(Pool):
    """Without the truth, the result keeps the teacher's choices on doubtful pictures."""

    def _targets(self, features: Tensor, truth: Tensor) -> Tensor:
        assert self.teacher is not None
        return self.teacher(features).float()


def _chosen(description: Description, patterns: str) -> list[Layer]:
    names = set()
    for pattern in patterns.split(","):
        if not (found := fnmatch.filter(description.prunable_layers, pattern)):
            raise ValueError(f"layers: {pattern!r} matches none that can be sparse")
        names.update(found)
    return [layer for layer in description.layers if layer.name in names]


class SparseTrainer(Trainer):
    optimiser_type = SparseOptimiser
    optimiser: SparseOptimiser

    def __init__(self, dataset: Dataset, recipe: SparseRecipe) -> None:
        torch.manual_seed(recipe.seed)
        device = dataset.images.device
        path = recipe.teacher or models.SHIPPED / f"{recipe.tier}.safetensors"
        net = network.load_on(path, device, torch.float32).requires_grad_(False)
        self._dense = weights.read(path).tensors
        if net.description.inputs != INPUTS:
            raise ValueError(f"{path}: only a photo model that is told the floor can be pruned")
        layers = _chosen(net.description, recipe.layers)
        begun = (
            sparse.read(Path(recipe.start), net.description, self._dense) if recipe.start else {}
        )
        for layer in layers:
            if layer.name in begun:
                net.weight_of(layer).copy_(torch.from_numpy(begun[layer.name].dense()))
            net.weight_of(layer).requires_grad_(True)

        teacher = network.load_on(path, device, dtype := working_type(recipe, device))
        self.dataset, self.pool = dataset, _TeachersAnswers(dataset, recipe, teacher, dtype)
        Loop.__init__(self, net, self.pool, recipe, device)
        dense = [layer for layer in layers if layer.name not in begun]
        self.optimiser.start_pruning(self._show_examples, dense, recipe.pruning_rounds)

    @torch.no_grad()
    def _show_examples(self) -> None:
        for _ in range(self.pool.refreshes_to_fill):
            self.pool.refresh()
        for features in self.pool.features.permute(0, 3, 1, 2).split(_CALIBRATION_BATCH):
            self.net(features)

    def export(self, path: Path, command: str) -> None:
        sparse.write(sparse.beside(path), self.optimiser.finish(), self._dense, command)
