"""The operations around a render's network, on every back end, with random weights."""

import numpy as np
import pytest
from disassembly import ARCHITECTURES, check_builds
from running import UNIT

from denoise import DenoiseWarning, InputError, Pipeline, filters
from denoise.arrays import to_host
from denoise.backends.cuda import renders as cuda_renders
from denoise.backends.cuda.encoding import EncodeKernel
from denoise.graph import FLOAT32, Layout
from denoise.graph.measurements import Measure, Measurements, key_of
from denoise.graph.normalisation import Units
from denoise.graph.renders import MIDDLE_GRAY, STEEPNESS, TOE, UndoExposure
from denoise.models.description import Description, unet
from denoise.pipeline.plan import Plan
from denoise.statistics import take_sample

torch = pytest.importorskip("torch", reason="the reference is the PyTorch network")

from training import network  # noqa: E402
from training.renders.task import INPUTS  # noqa: E402

SHAPE = (21, 75, 3)
RNG = np.random.default_rng(0)
COLOUR = RNG.lognormal(2, 1.5, SHAPE).astype(np.float32)
ALBEDO = RNG.uniform(0, 1.5, SHAPE).astype(np.float16)
NORMAL = RNG.uniform(-1.2, 1.2, SHAPE).astype(np.float32)
GUIDES = {"albedo": ALBEDO, "normal": NORMAL}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    torch.manual_seed(0)
    net = network.Network(Description(INPUTS, unet([32], [0]), scaling="exposure"))
    net.weight_of(net.description.layers[-1]).data *= 5
    network.export(net, path := tmp_path_factory.mktemp("render") / "weights", "")
    return path


def in_pytorch(weights, colour, albedo, normal):
    def tensor(array):
        return torch.from_numpy(array.astype(np.float32)).permute(2, 0, 1)[None]

    gain = TOE * MIDDLE_GRAY / key_of(colour)
    guides = {
        "albedo": np.full(SHAPE, -0.5)
        if albedo is None
        else np.sqrt(albedo.clip(0, 1), dtype="f4"),
        "normal": np.zeros(SHAPE) if normal is None else normal.clip(-1, 1),
    }
    levels = tensor(np.arcsinh(colour.astype(np.float64) * gain) / STEEPNESS)
    tensors = {name: tensor(guide) for name, guide in guides.items()}
    result = network.restore(network.load(weights), levels, guides=tensors).clamp(min=0)
    return np.sinh(STEEPNESS * result[0].permute(1, 2, 0).numpy()) / gain


def assert_alike(found, expected):
    np.testing.assert_allclose(found, expected, 0.01, 0.02)


@pytest.mark.parametrize(
    ("dtype", "albedo", "normal"),
    [("f2", ALBEDO, NORMAL), ("f4", ALBEDO, None), ("f8", None, None)],
    ids=["half", "single with albedo", "double alone"],
)
def test_it_equals_pytorch(backend, weights, dtype, albedo, normal):
    colour = COLOUR.astype(dtype)
    found = Pipeline([filters.Neural(weights=weights)], backend)(
        colour, albedo=albedo, normal=normal
    )
    expected = in_pytorch(weights, colour, albedo, normal)
    assert found.dtype == dtype
    assert np.abs(np.log(expected.clip(1) / colour.clip(1))).mean() > 0.1
    assert_alike(found, expected)


def test_broken_samples_stay_and_tiles_change_nothing(backend, weights, monkeypatch):
    colour, guides = COLOUR.copy(), {name: guide.copy() for name, guide in GUIDES.items()}
    colour[3, 30], colour[9:20, 50:61, 1], colour[0, 0, 2] = np.nan, np.inf, -1e30
    guides["albedo"][5, 5], guides["normal"][7, 7], guides["normal"][8, 8] = np.nan, np.nan, np.inf
    step = filters.Neural(weights=weights, strength=0.7)
    with pytest.warns(DenoiseWarning, match="124 samples are NaN"):
        expected = Pipeline([step], "cpu")(colour, **guides)
    monkeypatch.setattr(Plan, "memory", lambda self, backend, shape, is_whole=False: shape[1])
    with pytest.warns(DenoiseWarning, match="124 samples are NaN"):
        found = Pipeline([step], backend, memory_budget=48)(colour, **guides)
    np.testing.assert_array_equal(np.isfinite(found), np.isfinite(colour))
    assert_alike(found, expected)


@pytest.mark.parametrize(("dtype", "channels"), [("f2", 3), ("f4", 1)])
def test_only_a_faint_result_among_black_pixels_stays_black(backend, dtype, channels):
    original, light = np.zeros((5, 9, channels), dtype), np.full((5, 9, channels), 1 / 200, "f4")
    original[0, 0, -1], original[3, 4, 0], light[1, 7] = 1, 2, 1 / 100
    levels = np.arcsinh(TOE * MIDDLE_GRAY * light) / STEEPNESS
    expected = np.zeros_like(light)
    expected[:2, :2], expected[2:, 3:6], expected[1, 7] = 1 / 200, 1 / 200, 1 / 100
    operation = UndoExposure()
    with backend.active():
        inputs = *map(backend.xp.asarray, (levels, original)), backend.send(Measurements(key=1.0))
        [found] = backend.runner(operation, None)(operation, inputs, Layout(channels, FLOAT32))
        np.testing.assert_allclose(to_host(found), expected, 1e-4)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_integers_are_taken_as_coded_for_a_display(backend, weights, dtype):
    white, pipeline = np.iinfo(dtype).max, Pipeline([filters.Neural(weights=weights)], backend)
    coded = RNG.integers(white // 4, white // 2, SHAPE, dtype)
    albedo, normal = RNG.integers(0, 256, (2, *SHAPE), np.uint8)
    found = pipeline(coded, dtype=np.float32, albedo=albedo, normal=normal) / white
    expected = in_pytorch(
        weights, (coded / white) ** 2.2, (albedo / 255) ** 2.2, normal / 127.5 - 1
    )
    np.testing.assert_allclose(found**2.2, expected, 0.05, 0.002)


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 700, 3), (40, 33, 1)])
def test_the_key_is_the_same_on_every_back_end(backend, shape):
    values = RNG.lognormal(0, 1, shape).astype(np.float32)
    values[:, 16:] *= np.geomspace(1e-9, 1, shape[1])[16:, None]
    values[2:, 100:200], values[3:, 3:5], values[4:, 7:8] = 0, np.nan, -5
    with backend.active():
        how = Measure(Units(), UNIT, with_key=True)
        found = backend.measure(how, backend.xp.asarray(values), None)
        key = found.key if hasattr(found, "key") else to_host(found).view(np.float32)[7]
    assert key == pytest.approx(key_of(take_sample(values)), 1e-5)


def test_a_chain_and_separate_strengths_take_the_general_path(weights):
    def run(*steps, **keys):
        return Pipeline([*steps, filters.Neural(weights=weights, **keys)], "cpu")(COLOUR, **GUIDES)

    whole = run()
    assert_alike(run("gaussian:sigma=0.01"), whole)
    is_positive = (COLOUR + (change := whole - COLOUR)).min(2) > change.max(2) - change.min(2)
    summed = run(luma=0, chroma=1) + run(luma=1, chroma=0) - COLOUR
    unclipped = is_positive & (summed > 0).all(2) & (run(luma=0, chroma=1) > 0).all(2)
    assert unclipped.sum() > 20
    assert_alike(summed[unclipped], whole[unclipped])


@pytest.mark.parametrize("letters", ["RGB", "RGBA", "L"])
def test_a_dask_array_gives_the_same(weights, letters):
    da = pytest.importorskip("dask.array")
    image = np.dstack([COLOUR, RNG.random(SHAPE[:2])]).astype("f2")[..., : len(letters)]
    pipeline = Pipeline([filters.Neural(weights=weights)], "cpu")
    lazy = pipeline(
        da.from_array(image, (9, 20, 1)), albedo=da.from_array(ALBEDO, 7), normal=NORMAL
    )
    assert (lazy.chunksize, lazy.dtype) == ((9, 20, 1), np.float16)
    np.testing.assert_allclose(lazy.compute(), pipeline(image, **GUIDES), 2e-3, 1e-4)


@pytest.mark.parametrize(
    ("step", "keys", "cause"),
    [
        ("neural", {"albedo": ALBEDO[:9]}, r"albedo must have the shape \(21, 75, 3\)"),
        ("neural", {"normal": NORMAL[..., 0]}, "normal must have the shape"),
        ("neural", {"albedo": ALBEDO, "content": "photo"}, "given as photo"),
        ("neural:content=photo", {"albedo": ALBEDO}, "given as photo"),
        ("neural", {"content": "film"}, "content must be one of"),
        ("neural:sigma=3", {"content": "render"}, "no one sigma"),
        ("median", {"albedo": ALBEDO}, "only the neural filter"),
        ("neural", {"albedo": ALBEDO > 1}, "must hold integers or floats"),
    ],
)
def test_what_does_not_suit_a_render_is_refused(step, keys, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline([step], "cpu")(COLOUR, **keys)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_kernels_build_without_spills(architecture):
    kernels = [*cuda_renders.KERNELS, EncodeKernel.kernel]
    assert len(check_builds(lambda card: kernels, architecture, False)) == len(kernels)
