"""The render models' inputs, their pool of examples and their loss."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from denoise.graph.renders import ALBEDO, LEAST_LEVEL, MOST_LEVEL, NORMAL, STEEPNESS
from denoise.models.description import Description, Input, unet
from training.dataset import Dataset
from training.encoding import encode_inputs
from training.loop import working_type
from training.network import ALIGNMENT, SAMPLES, TIERS, VALUE_GAIN, Network, load_on
from training.pool import ask_turned
from training.recipe import Recipe
from training.renders.examples import make_examples
from training.simulator.imaging import rms
from training.simulator.random_source import RandomSource
from training.task import run

_OFFSET, _MARGIN = 0.5, 0.1
# The first features are a photo model's, so that training can start from one.
INPUTS = (
    Input("image", 0, 3, VALUE_GAIN, _OFFSET, LEAST_LEVEL - _MARGIN, MOST_LEVEL + _MARGIN),
    Input("one", SAMPLES),
    Input("smoothing", 15),
    Input(ALBEDO, 16, channels=3, gain=4.0, offset=0.5),
    Input(NORMAL, 28, channels=3, gain=2.0),
)
# The photo model's `fast` is too narrow for guides, so this one is `balanced` with fewer blocks.
_SHAPES = TIERS | {"fast": (TIERS["balanced"][0], (1, 1, 1))}
_MOST_DEBIASING = 0.015  # in levels
_MEAN_KNEE = 0.04  # errors of the mean count as squares up to this share, so it is unbiased


@dataclass(frozen=True)
class RenderRecipe(Recipe):
    mantissa_bits: int = 5
    adam_rate: float = 0.0015
    realign_every: int = 200
    clip: float = 0.0
    loss_window: int = 16
    mean_weight: float = 0.08
    reuse: float = 3.0
    stronger: float = 0.025
    # A teacher answers for the input, in a random orientation, or it denoises the target.
    teacher_sees: str = "input"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.teacher_sees not in ("input", "target"):
            raise ValueError(f"teacher_sees must be input or target, not {self.teacher_sees!r}")


def describe(tier: str) -> Description:
    return Description(INPUTS, unet(*_SHAPES[tier]), scaling="exposure")


class RenderTask:
    def __init__(self, traced: Tensor, dataset: Dataset, recipe: RenderRecipe) -> None:
        """`traced` is from `Tracer.collect`."""
        self.description, self.device = describe(recipe.tier), traced.device
        self._traced, self._dataset, self._recipe = traced, dataset, recipe
        self.refreshes_to_fill = max(1, recipe.pool // recipe.fresh)
        cells = self.refreshes_to_fill * recipe.fresh, *[traced.shape[-1] // 2] * 2
        dtype = working_type(recipe, self.device)
        self._teacher = load_on(recipe.teacher, self.device, dtype) if recipe.teacher else None
        features = self.description.feature_count
        self._features = torch.zeros(*cells, features, dtype=dtype, device=self.device)
        self._answers = torch.zeros(*cells, SAMPLES, device=self.device)
        self._oldest = torch.arange(recipe.fresh, device=self.device)

    @torch.no_grad()
    def refresh(self) -> None:
        rng = RandomSource(self._recipe.fresh, self._traced.shape[-1], self.device)
        made = make_examples(rng, self._traced, self._dataset, self._recipe)
        images = {"image": made.noisy, ALBEDO: made.albedo, NORMAL: made.normal}
        features = encode_inputs(INPUTS, images, {"smoothing": made.smoothing})
        # The engine pads a picture with zeros, up to a multiple of the alignment.
        for places in rng.coordinates():
            padding = rng.integer(0, ALIGNMENT // 2 - 1) * rng.bernoulli(self._recipe.padded)
            features = features * (places[::2, ::2] < rng.size - 2 * padding)
        answers = F.pixel_unshuffle(made.clean - made.noisy, 2)
        if self._teacher is not None:
            answers = self._taught(self._teacher, features, answers)
        for pool, new in (self._features, features), (self._answers, answers):
            pool.index_copy_(0, self._oldest, new.permute(0, 2, 3, 1).to(pool.dtype))
        self._oldest.add_(rng.count).remainder_(len(self._features))

    def _taught(self, teacher: Network, features: Tensor, answers: Tensor) -> Tensor:
        if self._recipe.teacher_sees == "input":
            taught = ask_turned(teacher, features.to(self._features.dtype)).float()
            # Mixed as light, since a mix of levels would be darker wherever the target is noisy.
            noisy = features[:, :SAMPLES] / VALUE_GAIN + _OFFSET
            own, its = ((STEEPNESS * (noisy + x)).sinh() for x in (answers, taught / VALUE_GAIN))
            return own.lerp(its, self._recipe.distil).asinh() / STEEPNESS - noisy
        shown = features.clone()
        shown[:, :SAMPLES] += answers * VALUE_GAIN * features[:, SAMPLES : SAMPLES + 1]
        change = run(teacher, shown) / VALUE_GAIN
        # Where the input is about as clean as the target, what is left must stay.
        is_noisier = rms(answers) > 1.3 * rms(change)
        return answers + change * is_noisier * self._recipe.distil

    def loss(self, net: Network) -> Tensor:
        chosen = torch.randint(len(self._features), (self._recipe.batch,), device=self.device)
        features, answers = (x[chosen].permute(0, 3, 1, 2) for x in (self._features, self._answers))
        noisy = features[:, :SAMPLES].float() / VALUE_GAIN + _OFFSET
        target = noisy + answers
        real = features[:, SAMPLES : SAMPLES + 1] > 0
        result = torch.where(real, noisy + run(net, features) / VALUE_GAIN, target)
        return loss(result, target, self._recipe)


def loss(result: Tensor, target: Tensor, recipe: Recipe) -> Tensor:
    """Windows' RMS errors as a display shows them, plus the error of the mean light.

    Both are levels, as (N, 12, cells, cells).
    """
    # The target has noise of its own, whose mean the curve lowers by about this much.
    lowered = (result.detach() - target).square() * (STEEPNESS / 2) * (STEEPNESS * target).tanh()
    error = _displayed(result) - _displayed(target + lowered.clamp(max=_MOST_DEBIASING))
    window = min(recipe.loss_window, error.shape[2])
    local = (
        (F.avg_pool2d(error.square().mean(1, keepdim=True), window) + 1e-6).sqrt().mean((1, 2, 3))
    )

    def mean_light(levels: Tensor) -> Tensor:
        light = (STEEPNESS * levels.clamp(LEAST_LEVEL, MOST_LEVEL)).sinh()
        return light.mean((2, 3)).unflatten(1, (3, 4)).mean(2).asinh()

    drift = ((mean_light(result) - mean_light(target)).square() + _MEAN_KNEE**2).sqrt().mean(1)
    weight = (local.detach() + 0.01) ** -recipe.emphasis
    return (weight * (local + recipe.mean_weight * (drift - _MEAN_KNEE))).sum() / weight.sum()


def _displayed(levels: Tensor) -> Tensor:
    """Close to a tone mapping and a display's gamma, but with some slope left in the highlights."""
    return 0.2 * levels + 0.9 * (levels / 1.1).tanh()
