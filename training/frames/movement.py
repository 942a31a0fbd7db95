"""Makes a picture's neighbouring frames. A clip's tensors are (N, frames, C, size, size)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from training.frames.recipe import FrameRecipe
from training.simulator.imaging import blur, constant, gaussian, resampler, smooth_field
from training.simulator.random_source import RandomSource

_ENLARGEMENT = 3  # so that interpolating linearly leaves a neighbour as sharp as the picture
_SPOTS = 24


def per_frame(rng: RandomSource, frames: int, *shape: int) -> Tensor:
    """Normal draws of this shape, by default one number, for each frame of each clip."""
    return torch.randn(rng.count, frames, *(shape or (1, 1, 1)), device=rng.device)


def times(rng: RandomSource, recipe: FrameRecipe) -> Tensor:
    return constant(recipe.offsets, rng.device).view(-1, 1, 1, 1)


def neighbours_of(rng: RandomSource, picture: Tensor, recipe: FrameRecipe) -> Tensor:
    """The picture moved and changed. Any channels after the first three are only moved."""
    time, lively = times(rng, recipe), ~rng.bernoulli(recipe.still)
    across_down = torch.stack(torch.broadcast_tensors(*rng.coordinates()[::-1]))
    behind, before = (across_down - _path(rng, time) * lively[:, None] for _ in range(2))
    # An object in front moves in its own way. It hides some of the picture and uncovers some.
    height = smooth_field(rng, rng.log_uniform(6, 50)) - rng.uniform(0, 2.4)
    places = torch.where(_sample(height, before, rng.size) > 0, before, behind)

    step = torch.full((), 1 / _ENLARGEMENT, device=rng.device)
    weights = resampler((step - 1) / 2, step, _ENLARGEMENT * rng.size, rng.size)
    frames = _sample(weights @ picture @ weights.T, places, rng.size)
    changes = lively | rng.bernoulli(0.3)
    frames[:, :, :3] = _changed(rng, frames[:, :, :3], time, changes[:, None])
    return frames


def _path(rng: RandomSource, time: Tensor) -> Tensor:
    """Each pixel's displacement: a steady drift that warps the picture, and a random walk."""
    speed = rng.log_uniform(0.2, 12)

    def field() -> Tensor:
        broad = smooth_field(rng, rng.log_uniform(25, 120), 2) * rng.log_uniform(0.03, 0.4)
        scale = rng.log_uniform(2.5, 16)
        ripples = smooth_field(rng, scale, 2) * scale * rng.log_uniform(0.004, 0.08)
        drift = (rng.uniform(-1, 1, channels=2) + broad) * speed
        return (drift + ripples * rng.bernoulli(0.5))[:, None]

    wander = per_frame(rng, len(time)) * time.abs().sqrt() * rng.log_uniform(0.1, 1)[:, None]
    return time * field() + wander * field()


def _sample(picture: Tensor, places: Tensor, size: int) -> Tensor:
    grid = ((2 * places + 1) / size - 1).permute(0, 1, 3, 4, 2).flatten(1, 2)
    frames = F.grid_sample(picture, grid, "bilinear", "reflection", align_corners=False)
    return frames.unflatten(2, (-1, size)).transpose(1, 2)


def _changed(rng: RandomSource, frames: Tensor, time: Tensor, changes: Tensor) -> Tensor:
    """What motion does not explain: blur and light that vary, and detail that is replaced.

    Water and fur do the last, and so does a specimen from one plane to the next.
    """
    count = len(time)
    scale = rng.either(0.7, rng.log_uniform(0.6, 1.6), rng.log_uniform(1.5, 8))[:, None]
    detail = frames - blur(frames, scale)
    where = (2 * smooth_field(rng, rng.log_uniform(10, 60)) + rng.uniform(-3, 3)).sigmoid()
    rate = rng.log_uniform(0.15, 1.2) * rng.bernoulli(0.8) * where
    angle = (rate[:, None] * time.abs() ** rng.uniform(0.2, 1)[:, None] * changes).clamp(max=1.57)
    other = blur(per_frame(rng, count, 1, rng.size, rng.size), 0.6 * scale) * 2.1 * scale
    other = other * blur(detail[:, :1].square().mean(2, keepdim=True), 2.0).sqrt()

    def varying(chance: float, least: float, most: float) -> Tensor:
        amount = (rng.log_uniform(least, most) * rng.bernoulli(chance))[:, None] * changes
        return amount * (per_frame(rng, count) + per_frame(rng, 1) * (1 + time / 2))

    sharpness = varying(0.55, 0.04, 0.3).clamp(-1, 0.6)
    frames = frames + detail * (angle.cos() - 1 + sharpness) + other * angle.sin()
    shade = 1 + smooth_field(rng, rng.log_uniform(5, 60)) * rng.uniform(0, 1.5)
    return frames * (varying(0.4, 0.002, 0.06) * shade[:, None]).exp()


def layered(rng: RandomSource, frames: Tensor, recipe: FrameRecipe) -> Tensor:
    """With blobs or strands of another clip's picture in front, which move in their own way.

    Motion then changes at an outline that the frame shows, as it does at a real object's.
    """
    scale = rng.log_uniform(10, 80)
    height = smooth_field(rng, scale) + smooth_field(rng, scale / 4) * rng.uniform(0, 0.3)
    strands = rng.log_uniform(0.7, 5) / scale - height.abs()
    inside = rng.either(0.2, strands, height - rng.uniform(0, 1.6)) * scale  # roughly in pixels
    cover = (inside * rng.log_uniform(1.5, 6)).sigmoid()
    picture = torch.cat([frames[:, 0].roll(1, 0), cover], 1)
    front = torch.cat([picture[:, None], neighbours_of(rng, picture, recipe)], 1)
    return torch.lerp(frames, front[:, :, :3], front[:, :, 3:].clamp(0, 1))


def shaken(rng: RandomSource, frames: Tensor, offsets: tuple[int, ...]) -> Tensor:
    """With motion blur: a pan's, which is steady, and that of a shaking camera, which is not.

    A frame's neighbours can then hold detail that it lacks, and that its result must lack too.
    """
    time = constant(offsets, rng.device)
    nearness = gaussian(-0.5 * ((time[:, None] - time) / rng.log_uniform(0.4, 3)[:, 0]).square())
    shake = F.normalize(nearness, dim=2) @ per_frame(rng, len(time), 2)
    pan = per_frame(rng, 1, 2) * rng.log_uniform(0.3, 6)[:, 0]
    down, across = (pan + shake * rng.log_uniform(0.15, 3.5)[:, 0])[..., None, None].split(1, 2)
    rows = torch.fft.fftfreq(rng.size, device=rng.device)[:, None]
    columns = torch.fft.rfftfreq(rng.size, device=rng.device)
    blurred = torch.fft.irfft2(torch.fft.rfft2(frames) * (down * rows + across * columns).sinc())
    # What the camera follows stays sharp.
    followed = (4 * smooth_field(rng, rng.uniform(20, 60)) - 2).sigmoid() * rng.bernoulli(0.35)
    return torch.lerp(blurred, frames, followed[:, None])


def flashes(rng: RandomSource, frames: int, shown: Tensor) -> Tensor:
    """Spots, streaks and small objects, in deviations of the noise. No two frames share one."""

    def draw(channels: int = 1) -> Tensor:
        return torch.rand(rng.count, frames, channels, 1, _SPOTS, device=rng.device)

    density = (rng.uniform(0.1, 1) * shown)[:, None]
    width, squareness = 0.7 * 8 ** draw() ** 1.3, 2 + 8 * (draw() < 0.35)
    peaks = 3 * 5 ** draw() ** 1.5 * (draw() < density) * torch.where(draw() < 0.8, 1, -1)
    peaks = peaks * (1 + (draw(3) - 0.5) * 2 * (draw() < 0.4))
    pixels, _ = rng.coordinates()
    down, across = (
        (pixels - draw() * rng.size) / (width * (1 + 3 * draw() * (draw() < 0.15))) for _ in "yx"
    )
    down, across = ((-0.5 * (x.abs() ** squareness).clamp(max=40)).exp() for x in (down, across))
    return (down * peaks) @ across.mT
