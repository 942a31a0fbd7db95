"""What every CPU runner does with a graph's (H, W, C) images."""

import numpy as np


def is_gray(image: np.ndarray) -> bool:
    return all(np.array_equal(image[..., 0], image[..., c]) for c in range(1, image.shape[2]))


def store(values: np.ndarray, target: np.ndarray) -> None:
    """Write floats to a float32 or uint8 image."""
    target[...] = np.rint(values).clip(0, 255) if target.dtype == np.uint8 else values
