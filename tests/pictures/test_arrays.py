"""The Python interface: shapes, kinds of array and mistakes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scenes import noisy, shapes, to_bytes

from denoise import InputError, Pipeline, filters

IMAGE = to_bytes(noisy(shapes(24, 40)))


@pytest.fixture
def pipeline(device):
    return Pipeline([filters.Neural("fast")], device)


@pytest.mark.parametrize(
    "shape",
    [
        (0, 0),
        (0, 5, 3),
        (1, 1),
        (2, 2, 3),
        (3, 64),
        (3, 64, 3),
        (9, 9, 1),
        (9, 9, 2),
        (9, 9, 4),
        (9, 9, 6),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.float64])
def test_shape_and_type_come_back_and_the_input_is_untouched(pipeline, shape, dtype):
    image = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    image.flags.writeable = False
    result = pipeline(image)
    assert (result.shape, result.dtype) == (shape, dtype)
    assert not np.shares_memory(result, image)
    result[...] = 0


@pytest.mark.parametrize(
    "view", [np.asfortranarray, lambda a: a[::-1, ::2], lambda a: a.swapaxes(0, 1)]
)
def test_memory_order_does_not_matter(pipeline, view):
    np.testing.assert_array_equal(pipeline(view(IMAGE)), pipeline(view(IMAGE).copy(order="C")))


@pytest.mark.parametrize("axis", [0, 1, -1, -3])
def test_channel_axis(pipeline, axis):
    result = pipeline(np.moveaxis(IMAGE, 2, axis), channel_axis=axis)
    np.testing.assert_array_equal(np.moveaxis(result, axis, 2), pipeline(IMAGE))


def test_no_channel_axis_means_a_stack_of_planes(pipeline):
    stack = IMAGE.transpose(2, 0, 1)
    np.testing.assert_array_equal(pipeline(stack, None), [pipeline(plane) for plane in stack])


def test_channels_can_be_named(pipeline):
    depth = IMAGE[..., :1] // 2
    result = pipeline(np.dstack([IMAGE[..., ::-1], depth]), channels="BGR-")
    np.testing.assert_array_equal(result, np.dstack([pipeline(IMAGE)[..., ::-1], depth]))


def test_float_result_is_the_integer_one_unrounded(pipeline):
    exact = pipeline(IMAGE, dtype=np.float32)
    assert (exact % 1).any()
    np.testing.assert_array_equal(np.rint(exact), pipeline(IMAGE))


def test_torch_tensor_on_the_host_comes_back_as_one(pipeline):
    torch = pytest.importorskip("torch")
    result = pipeline(torch.from_numpy(IMAGE))
    assert isinstance(result, torch.Tensor)
    np.testing.assert_array_equal(result, pipeline(IMAGE))


def test_threads_get_the_same_bits(pipeline):
    images = [IMAGE[:, :width] for width in (40, 33, 17, 8)] * 2
    with ThreadPoolExecutor(4) as pool:
        for image, result in zip(images, pool.map(pipeline, images), strict=True):
            np.testing.assert_array_equal(result, pipeline(image))


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.zeros(5), {}, r"shape \(H, W\)"),
        (np.zeros((2, 8, 8, 3)), {}, r"shape \(H, W\)"),
        (np.zeros((3, 64, 64)), {}, "channel_axis=0"),
        (IMAGE, {"channel_axis": 3}, "channel_axis=3"),
        (IMAGE[..., 0], {"channel_axis": 1}, "channel_axis=1"),
        (IMAGE > 9, {}, "bool"),
        (IMAGE * 1j, {}, "complex"),
        ("photo.png", {}, "integers or floats"),
        (np.ma.masked_less(IMAGE, 9), {}, "mask"),
        (IMAGE, {"channels": "RG"}, "3 channels"),
        (IMAGE, {"channels": "RLB"}, "3 channels"),
        (IMAGE, {"dtype": np.uint16}, "float32"),
    ],
)
def test_unusable_array_is_refused_with_its_cause(image, options, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline([filters.Neural("fast")], "cpu")(image, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"quality": "great"}, "fast, balanced, best"),
        ({"strength": 2.5}, "from 0 to 2"),
        ({"strength": float("nan")}, "from 0 to 2"),
        ({"sigma": -1}, "0 or more"),
        ({"sigma": "high"}, "0 or more"),
        ({"sigma": np.ones((3, 3))}, r"shape \(24, 40\)"),
        ({"sigma": np.full((24, 40), np.nan)}, "finite"),
    ],
)
def test_unusable_setting_is_refused_with_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline([filters.Neural(**options)], "cpu")(IMAGE)
