"""What using neighbouring frames can spoil, and the figures that show whether it did.

Each case takes a function that denoises a clip along its first axis, and clean 8-bit pictures.
"""

from collections.abc import Callable

import numpy as np

from benchmarks.pictures import with_noise

Restore = Callable[[np.ndarray], np.ndarray]

SIGMA, FRAMES, MIDDLE = 30, 9, 4
OBJECT_SIDE, OBJECT_STEP, FLASH_SPACING = 8, 24, 32


def still(picture: np.ndarray) -> np.ndarray:
    return np.repeat(picture[None], FRAMES, axis=0)


def flicker(results: np.ndarray) -> float:
    """The RMS change from one frame to the next."""
    return float(np.sqrt(np.square(np.diff(results.astype(np.float32), axis=0)).mean()))


def leak_across_cut(restore: Restore, before: np.ndarray, after: np.ndarray) -> float:
    """How far the frame after a cut moves towards the scene before it, as a share of the way."""
    noisy = with_noise(np.concatenate([before, after]), SIGMA)
    change = restore(noisy)[len(before)].astype(np.float32) - restore(noisy[len(before) :])[0]
    way = before[-1].astype(np.float32) - after[0]
    return float((change * way).sum() / (way * way).sum())


def fast_object(restore: Restore, picture: np.ndarray, contrast: int) -> tuple[float, float]:
    """The share of a small object's contrast that stays, and its strongest ghost's share."""
    empty = still(picture // 2).astype(np.float32) + (255 - contrast - 128) // 2
    rows = np.arange(len(picture)) % (4 * OBJECT_SIDE) // OBJECT_SIDE == 1
    places = [np.s_[rows, left : left + OBJECT_SIDE] for left in OBJECT_STEP * np.arange(FRAMES)]
    crossed = empty.copy()
    for frame, place in zip(crossed, places, strict=True):
        frame[place] += contrast
    shown, unshown = (restore(with_noise(clip, SIGMA))[MIDDLE] for clip in (crossed, empty))
    shares = [float((shown[at].mean() - unshown[at].mean()) / contrast) for at in places]
    return shares.pop(MIDDLE), max(map(abs, shares))


def flash_height(
    restore: Restore, picture: np.ndarray, width: float, in_colour: bool = False
) -> float:
    """The share of their height that Gaussian spots keep, at 5 sigma in one frame of a stack.

    The stack is the picture's green channel. If `in_colour`, it has all three and white spots.
    """
    sigma, scene = 100, 1000 + 4.0 * (picture if in_colour else picture[..., 1])
    stack = still(scene) + np.random.default_rng(0).normal(0, sigma, (FRAMES, *scene.shape))
    down, across = (np.arange(n) % FLASH_SPACING - FLASH_SPACING // 2 for n in scene.shape[:2])
    spots = 5 * sigma * np.exp(-(down[:, None] ** 2 + across**2) / (2 * width**2))
    stack[MIDDLE] += spots[..., None] if in_colour else spots
    peaks = spots == spots.max()
    return float((restore(stack.astype(np.uint16))[MIDDLE] - scene)[peaks].mean() / spots.max())
