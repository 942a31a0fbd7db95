"""Turns clips into what the network is given and what it should answer.

The engine's own operations align and merge the neighbours, so the network meets their real errors.
"""

from math import inf

import torch
import torch.nn.functional as F
from torch import Tensor

from denoise import backends
from denoise.graph import Tile
from denoise.graph.encoding import CORNERS, Settings
from denoise.graph.levels import Levels
from denoise.graph.measurements import Measurements
from denoise.graph.merging import Merge, Neighbours
from denoise.graph.motion import STEP, BuildPyramid, EstimateMotion
from denoise.models.description import Input
from denoise.models.neighbours import input_names
from denoise.pipeline.neighbours import run
from training.dataset import Dataset
from training.encoding import INPUTS
from training.frames.clips import COUNTED, Clips, is_clipped, is_gray, simulate_clips
from training.frames.movement import flashes, times
from training.frames.recipe import FrameRecipe
from training.network import ALIGNMENT, FEATURES, VALUE_GAIN
from training.simulator.examples import Examples, add_controls, cut, kind_counts
from training.simulator.floors import simulate_floor
from training.simulator.imaging import LEVEL, blur, gray_where, sharpen, to_ycc
from training.simulator.pairs import Pairs
from training.simulator.random_source import RandomSource
from training.simulator.scientific import compress_range

_UNIT = Settings(Levels(0.0, 1.0, False, -inf, inf))
_PYRAMID = BuildPyramid(most_levels=4)  # a coarser level's windows would span several clips
_FLASH_BLUR = 0.7  # in pixels, of the unsharp mask
# For a group's difference and its match: the channels, the gain, and the least and greatest value.
_GROUP = (3, VALUE_GAIN, -4.0, 4.0), (2, 2.0, 0.0, 2.0)


def inputs_of(recipe: FrameRecipe) -> tuple[Input, ...]:
    inputs, feature = list(INPUTS), FEATURES
    for group in recipe.distances:
        for name, (channels, gain, least, most) in zip(input_names(*group), _GROUP, strict=True):
            inputs.append(Input(name, feature, channels, gain, least=least, most=most))
            feature += CORNERS * channels
    return tuple(inputs)


def simulate(dataset: Dataset, recipe: FrameRecipe) -> tuple[Tensor, Tensor, Tensor]:
    """The features and answers of `recipe.fresh` new examples, and how much each cell counts."""
    shares, per_clip = kind_counts(recipe), recipe.crops**2
    counts = _rounded_at_random({kind: count / per_clip for kind, count in shares.items()})
    rng = RandomSource(recipe.fresh // per_clip, recipe.clip_side, dataset.images.device)
    clips, weights = _with_events(rng, simulate_clips(dataset, recipe, counts), recipe)
    _subsample_chroma(clips, recipe.subsampled)
    pairs, guides = _in_levels(rng, clips, _merged(clips, _present(rng, recipe), recipe), recipe)
    floor = simulate_floor(rng, pairs, counts, recipe.floor)
    features, answers = add_controls(rng, pairs, recipe, floor)
    more = [
        F.pixel_unshuffle(guide.clamp(each.least, each.most) * each.gain, 2)
        for guide, each in zip(guides, inputs_of(recipe)[len(INPUTS) :], strict=True)
    ]
    features, answers, weights = (
        _crops(each, recipe.crops) for each in (torch.cat([features, *more], 1), answers, weights)
    )
    rng = RandomSource(recipe.fresh, recipe.patch, rng.device)
    padded = rng.bernoulli(recipe.padded)
    sides = (recipe.patch - 2 * rng.integer(0, ALIGNMENT // 2 - 1) * padded for _ in "yx")
    return *cut(Examples(features, answers), *sides), weights


def _rounded_at_random(shares: dict[str, float]) -> dict[str, int]:
    """Whole counts with the same sum, in the order that `simulate_clips` needs."""
    counts, total = {}, torch.rand(()).item()
    for kind in sorted(shares, key=lambda kind: (kind in COUNTED, kind != "gaussian")):
        counts[kind] = int(total + shares[kind]) - int(total)
        total += shares[kind]
    return {kind: count for kind, count in counts.items() if count}


def _with_events(rng: RandomSource, clips: Clips, recipe: FrameRecipe) -> tuple[Clips, Tensor]:
    """With flashes and cuts, clipped where the frame is. Also how much each cell counts."""
    gray = is_gray(clips.noisy)
    share = torch.where(gray, 1.0, recipe.colour_flashes)
    shown = rng.uniform(0, 1) < share * recipe.flashes
    spots = gray_where(gray[:, None], flashes(rng, len(recipe.offsets) + 1, shown))
    on_a_spot = (F.avg_pool2d(spots[:, 0, 1:2].abs(), 2) / 3).clamp(max=1)
    weights = 1 + share * recipe.flash_weight * on_a_spot
    spots *= blur(clips.sigma, 6.0).clamp(2 * LEVEL, 0.15)[:, None]

    time = times(rng, recipe)
    first, last = (rng.integer(1, 4)[:, None] for _ in range(2))
    before, after = (rng.bernoulli(recipe.cuts / 2)[:, None] for _ in range(2))
    alone = rng.bernoulli(recipe.cuts / 6)[:, None]
    elsewhere = (before & (time <= -first)) | (after & (time >= last)) | alone
    others = gray_where(gray[:, None], clips.neighbours.roll(1, 0))
    neighbours = torch.where(elsewhere, others, clips.neighbours) + spots[:, 1:]

    clipped = is_clipped(clips.noisy)
    least, most = torch.where(clipped, 0.0, -inf), torch.where(clipped, 1.0, inf)
    noisy = (clips.noisy + spots[:, 0]).clamp(least, most)
    sharper = sharpen(spots[:, 0], share * recipe.flash_sharpening, _FLASH_BLUR)
    clean = (clips.clean + sharper).clamp(least, most)
    neighbours.clamp_(least[:, None], most[:, None])
    return clips._replace(noisy=noisy, clean=clean, neighbours=neighbours), weights


def _subsample_chroma(clips: Clips, chance: float) -> None:
    """In place, as 4:2:0 video reaches the engine: each 2x2 cell has one colour."""
    chosen = (torch.rand(len(clips.noisy)) < chance).nonzero()[:, 0].to(clips.noisy.device)
    for frames in (clips.noisy, clips.clean, *clips.neighbours.unbind(1)):
        part = frames[chosen]
        luma = to_ycc(part)[:, :1]
        frames[chosen] = luma + F.interpolate(F.avg_pool2d(part - luma, 2), scale_factor=2)


def _present(rng: RandomSource, recipe: FrameRecipe) -> Tensor:
    """(frames, N, 1, 1): whether each neighbour lies within its clip."""
    time, short = times(rng, recipe)[..., 0], rng.bernoulli(recipe.ends)
    backwards, both = rng.bernoulli(0.5), rng.bernoulli(0.25)
    first, last = (
        rng.integer(0, max(recipe.offsets) - 1).masked_fill(~(short & (side | both)), 99)
        for side in (backwards, ~backwards)
    )
    return ((time >= -first) & (time <= last) & ~rng.bernoulli(recipe.alone)).transpose(0, 1)


def _merged(clips: Clips, present: Tensor, recipe: FrameRecipe) -> list[Tensor]:
    """Each group's difference and match. The clips lie one above the other, as one tall clip."""
    count, _, size, _ = clips.noisy.shape
    backend = backends.get(clips.noisy.device.type)
    with backend.active():
        frame, *others = (
            backend.xp.from_dlpack(each.permute(0, 2, 3, 1).contiguous().flatten(0, 1))
            for each in (clips.noisy, *clips.neighbours.unbind(1))
        )
        own, *pyramids = (run(backend, _PYRAMID, each)[0] for each in (frame, *others))
        [motion] = run(backend, EstimateMotion(), own, pyramids)
        torch.from_dlpack(motion).unflatten(1, (count, size // (2 * STEP)))[..., 2] *= present
        neighbours = Neighbours(recipe.offsets, tuple(others), motion)
        inputs = (
            frame,
            neighbours,
            _UNIT,
            backend.send(Measurements()),
            Tile.whole(*frame.shape[:2]),
        )
        return [
            torch.from_dlpack(guide).unflatten(0, (count, size)).permute(0, 3, 1, 2)
            for group in recipe.distances
            for guide in run(backend, Merge(*input_names(*group), *group), *inputs)
        ]


def _in_levels(
    rng: RandomSource, clips: Clips, guides: list[Tensor], recipe: FrameRecipe
) -> tuple[Pairs, list[Tensor]]:
    """Stretches some clips as any type but uint8 is, and gives others their curve."""
    darkest, brightest = clips.noisy.amin((1, 2, 3), True), clips.noisy.amax((1, 2, 3), True)
    stretched = rng.bernoulli(recipe.stretched)
    span = ((brightest - darkest) * rng.log_uniform(0.75, 1.6)).clamp(min=0.3)
    low = (darkest + (brightest - darkest - span) * rng.uniform(0, 0.5)) * stretched
    span = span.masked_fill(~stretched, 1)

    def level(x: Tensor) -> Tensor:
        curved = compress_range(x, torch.zeros_like(low), clips.knee + 1e-9)
        return torch.where(clips.knee > 0, curved, (x - low) / span)

    def slope(x: Tensor) -> Tensor:
        return (level(x[:, 1:2] + 5e-4) - level(x[:, 1:2] - 5e-4)) / 1e-3

    noisy, result = level(clips.noisy), []
    for difference, match in zip(guides[::2], guides[1::2], strict=True):
        mean = clips.noisy + difference
        result += [level(mean) - noisy, torch.cat([match[:, :1], match[:, 1:] * slope(mean)], 1)]
    return Pairs(noisy, level(clips.clean), clips.sigma * slope(clips.clean)), result


def _crops(cells: Tensor, count: int) -> Tensor:
    return torch.cat([part for strip in cells.chunk(count, 2) for part in strip.chunk(count, 3)])
