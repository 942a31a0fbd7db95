"""Catches a card or driver that computes wrongly, before it can spoil a picture."""

from collections.abc import Callable

import numpy as np

from denoise.backends.cpu.network import NetworkRunner
from denoise.graph.network import (
    INPUT_CHANNELS,
    OUTPUT_CHANNELS,
    Convolution,
    Levels,
    Model,
    Network,
)

WIDTH = 64
TOLERANCE = 0.01  # of the range; fp16 costs a tenth of this, and the corrections are ten times it


def _scattered(*shape: int) -> np.ndarray:
    """Patternless numbers in -1..1. Importing numpy.random would cost more than the whole check."""
    count = np.arange(np.prod(shape), dtype=np.float64)
    return np.sin(count * count).reshape(shape)


def agrees_with_cpu(run: Callable[[Network, np.ndarray], np.ndarray]) -> bool:
    """Whether `run` gives the CPU's float32 result for a small network on a small image."""

    def layer(outputs: int, inputs: int, relu: bool = False) -> Convolution:
        weights = _scattered(outputs, inputs, 3, 3) / (2 * inputs**0.5)
        return Convolution("check", weights.astype(np.float16), relu)

    # No residual block: its kernels take the longest to compile, and a filter would wait for them.
    layers = layer(WIDTH, INPUT_CHANNELS), layer(WIDTH, WIDTH, True), layer(OUTPUT_CHANNELS, WIDTH)
    network = Network(Model(layers), Levels(0.0, 1.0, False, -np.inf, np.inf))
    image = (0.5 + 0.5 * _scattered(10, 14, 3)).astype(np.float32)
    expected = np.empty_like(image)
    NetworkRunner().run(network, image, expected)
    return bool(np.abs(run(network, image) - expected).max() <= TOLERANCE)
