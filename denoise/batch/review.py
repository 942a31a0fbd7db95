"""Judging a result: its scores against a clean reference, and its comparison sheet."""

from pathlib import Path

import numpy as np

from denoise import compare, metrics
from denoise.batch.job import Score
from denoise.errors import InputError
from denoise.io import Picture, exif, write
from denoise.io.picture import frames

# For each EXIF orientation: whether to mirror, and then how many quarter turns anticlockwise.
_UPRIGHT = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}


def check_reference(reference: Picture, picture: Picture) -> None:
    """Refuse, before the work, a reference whose scores would mean nothing."""
    ours, theirs = _visible(picture), _visible(reference)
    both_floats = ours.dtype.kind == theirs.dtype.kind == "f"
    if ours.shape != theirs.shape or not (both_floats or ours.dtype == theirs.dtype):
        raise InputError(
            f"the reference {reference.name} is {_describe(theirs)}, "
            f"but the picture is {_describe(ours)}"
        )


def score(reference: Picture, picture: Picture) -> Score:
    """PSNR over all planes together, and the mean of their SSIM."""
    clean, scored = _visible(reference), _visible(picture)
    peak = metrics.default_range(clean)
    stacked = (-1, *clean.shape[2:])
    similarities = [metrics.ssim(*planes, peak) for planes in zip(clean, scored, strict=True)]
    return Score(
        metrics.psnr(clean.reshape(stacked), scored.reshape(stacked), peak),
        float(np.mean(similarities)),
    )


def write_sheet(path: Path, before: Picture, after: Picture) -> None:
    """The sheet of the middle plane: its colours, or else its first channel."""
    shown = 3 if before.channels.startswith("RGB") else 1
    noisy, clean = (each[len(each) // 2, ..., :shown] for each in map(_visible, (before, after)))
    write(path, compare.sheet(noisy, clean))


def _visible(picture: Picture) -> np.ndarray:
    """(planes, H, W, C) as a viewer turns it, without alpha, which would flatter the scores."""
    planes = frames(picture)
    denoised = [index for index, letter in enumerate(picture.channels) if letter in "RGBL"]
    if 0 < len(denoised) < planes.shape[-1]:
        planes = planes[..., denoised]
    mirror, turns = _UPRIGHT.get(exif.orientation(picture.metadata.exif), (0, 0))
    return np.rot90(planes[:, :, ::-1] if mirror else planes, turns, axes=(1, 2))


def _describe(planes: np.ndarray) -> str:
    count, height, width, channels = planes.shape
    stack = f"{count} planes of " if count > 1 else ""
    return f"{stack}{width}x{height}x{channels} {planes.dtype}"
