"""The walk over a picture's planes."""

import numpy as np
import pytest
from io_support import (
    assert_same,
    noise,
    scene,
    strict,
)

from denoise.errors import InputError
from denoise.io import Picture, encode, read

pytestmark = strict


@pytest.mark.parametrize(
    ("shape", "plane", "channels", "count"),
    [
        ((3, 64), (3, 64), "L", 1),
        ((3, 64, 3), (3, 64, 3), "RGB", 1),
        ((8, 9, 2), (8, 9, 2), "LA", 1),
        ((20, 30, 6), (20, 30, 6), "LLLLLL", 1),
        ((3, 20, 30), (20, 30), "L", 3),
        ((2, 5, 8, 9, 4), (8, 9, 4), "RGBA", 10),
    ],
)
def test_an_array_without_tags(shape, plane, channels, count):
    pixels, calls = noise(shape), []

    def halve(each, letters):
        calls.append((each.shape, letters))
        return each // 2

    picture = Picture(pixels.copy())
    assert_same(picture.map_planes(halve).pixels, pixels // 2)
    assert calls == [(plane, channels)] * count
    assert picture.plane_count == count
    assert_same(picture.pixels, pixels)


def test_results_of_mixed_types_lose_nothing():
    pixels = np.arange(3, dtype=np.uint8).repeat(400).reshape(3, 20, 20)
    result = Picture(pixels).map_planes(lambda plane, _: plane + 0.5 if plane[0, 0] == 1 else plane)
    assert result.pixels[:, 0, 0].tolist() == [0, 1.5, 2]


def test_a_result_of_another_shape_is_refused():
    with pytest.raises(InputError, match="came back as"):
        Picture(scene()).map_planes(lambda plane, _: plane[0])


def test_pixels_may_be_replaced_by_others_of_any_shape_and_type():
    picture = read(b"P6 1 1 1023\n\0\1\0\2\0\3")
    picture.pixels = noise((4, 6))
    assert picture.channels == "L"
    assert_same(read(encode(picture, "png")).pixels, noise((4, 6)))


def test_byte_order_is_made_native():
    pixels = noise((3, 5), "uint16")
    assert_same(read(encode(pixels.astype(">u2"), "png")).pixels, pixels)


@pytest.mark.parametrize("array", [np.zeros(5), np.zeros((0, 4)), np.zeros((2, 2), complex)])
def test_what_is_no_image_is_refused(array):
    with pytest.raises(InputError):
        encode(array, "tif")
