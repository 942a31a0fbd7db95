"""The CPU's kernels for `Encode` and `Decode`, against the array code that defines them."""

import numpy as np
import pytest
from cpu_layers import holding, poisoned, run

from denoise.backends.cpu import pixel_kernels
from denoise.graph.encoding import Decode, Encode, Feature, Source
from denoise.graph.levels import Levels
from denoise.graph.measurements import Measurements

# Some bytes lie beyond each of these limits, and beyond the levels -1 and 4.
LEVELS = Levels(low=60.0, span=40.0, curved=False, floor=50.0, ceiling=200.0)

pytestmark = [
    pytest.mark.parametrize("dtype", [np.uint8, np.float32]),
    pytest.mark.parametrize("shape", [(1, 1, 3), (6, 8, 1), (13, 35, 3), (7, 5, 1)], ids=str),
]


def image_of(shape, dtype):
    """Its rows are not contiguous."""
    return np.random.default_rng(0).uniform(0, 256, shape).astype(dtype)[:, ::-1]


def cells_of(shape):
    return (shape[0] + 1) // 2, (shape[1] + 1) // 2


@pytest.mark.parametrize("sigma", [None, 7.0, 90.0])
def test_encoding(shape, dtype, sigma):
    features = [
        Feature(Source.LEVEL, channel=n % 3, corner=n % 4, least=-1, most=4, offset=0.5, gain=n + 1)
        for n in range(17)
    ]
    features += [Feature(Source.NOISE, most=1, gain=8), Feature(numbers=(("one", 0.25),))]
    encode, image, numbers = Encode(tuple(features)), image_of(shape, dtype), {"one": 1.0}
    result = poisoned(*cells_of(shape), 32)
    run([pixel_kernels.encoding(encode, image, result, LEVELS, sigma, numbers)])
    expected = encode.compute({"image": image}, LEVELS, sigma, numbers)
    np.testing.assert_allclose(result.cells[..., :19], expected, 0, 1e-5)
    assert not result.cells[..., 19:].any()


@pytest.mark.parametrize("target_type", [np.uint8, np.float32])
@pytest.mark.parametrize("coloured", [True, False])
@pytest.mark.parametrize("channels", [1, 3])
def test_decoding(shape, dtype, target_type, coloured, channels):
    decode = Decode("tail", channels, residual=True, gain=4.0, offset=0.0, least=-1.0, most=4.0)
    features = np.random.default_rng(1).normal(0, 4, (4 * channels, *cells_of(shape)))
    features, image = holding(features), image_of(shape, dtype)
    result, measured = np.full(shape, 99, target_type), Measurements(coloured=coloured)
    run([pixel_kernels.decoding(decode, features, image, result, LEVELS, 0.7, measured)])
    expected = decode.compute(features.cells, image, LEVELS, 0.7, measured)
    is_bytes = target_type == np.uint8
    expected = expected.clip(0, 255) if is_bytes else expected
    np.testing.assert_allclose(result, expected, 0, 0.5 * is_bytes + 1e-4)
