"""Keeps a network's features within the range of FP8, which ends at 448."""

from collections.abc import Mapping

import numpy as np

from denoise.models.description import Description

_MOST_ON_A_FLAT_INPUT = 32  # a harsh picture gives over ten times what a flat input does


def within_fp8_range(
    description: Description, tensors: Mapping[str, np.ndarray]
) -> Mapping[str, np.ndarray]:
    """The same network, with its features made smaller by a power of two if they are too large.

    It has no biases, so its last layer can undo what its first is scaled by.
    """
    excess = _peak_on_a_flat_input(description, tensors) / _MOST_ON_A_FLAT_INPUT
    if excess <= 1:
        return tensors
    factor = 2.0 ** int(np.ceil(np.log2(excess)))
    first, last = description.layers[0].name, description.layers[-1].name
    return {**tensors, first: tensors[first] / factor, last: tensors[last] * factor}


def _peak_on_a_flat_input(description: Description, tensors: Mapping[str, np.ndarray]) -> float:
    """The largest feature to be rounded, if all inputs are 1. A layer is then its taps' sum."""
    features, peak = np.ones(description.feature_count, np.float32), 0.0
    results: dict[str | None, np.ndarray | float] = {None: 0.0}
    rounded = description.fp8_layers
    for layer in description.layers:
        if layer.name in rounded:
            peak = max(peak, float(np.abs(features).max()))
        sums = tensors[layer.name].astype(np.float32).sum((2, 3))
        # A step up gives each of its four pixels one tap.
        features = (sums.T / 4 if layer.kind == "up" else sums) @ features + results[layer.add]
        results[layer.name] = features = features.clip(min=0) if layer.relu else features
    return peak
