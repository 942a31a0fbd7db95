"""The synthesised content, and the kinds of noise that are not Gaussian."""

# ruff: noqa: E402

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

torch = pytest.importorskip("torch", reason="training needs the `training` extra (PyTorch)")

from training.dataset import load_dataset
from training.recipe import Recipe
from training.simulator import imaging, jpeg, scenes
from training.simulator.examples import KINDS
from training.simulator.low_counts import pulses
from training.simulator.random_source import RandomSource
from training.synthesis import meshes, prints, stars, surfaces

CPU = torch.device("cpu")
PLAIN = Recipe(graphics=0, textures=0, patterns=0)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    photos, textures = (tmp_path_factory.mktemp(name) for name in ("photos", "textures"))
    coarse = np.random.default_rng(0).integers(60, 196, (24, 24, 3), dtype=np.uint8)
    Image.fromarray(coarse).resize((512, 512), Image.Resampling.BICUBIC).save(photos / "a.png")
    Image.new("RGB", (64, 64), (1, 2, 3)).save(textures / "b.png")
    return load_dataset([photos], CPU, drawn=1, textures=[textures])


def pairs(kind, dataset, count=64, size=32):
    return KINDS[kind](RandomSource(count, size, CPU), dataset, PLAIN)


def test_every_image_is_in_one_table(dataset):
    tables = (dataset.photos.unique(), dataset.graphics, dataset.specimens)
    listed = torch.cat([*tables, dataset.textures, dataset.patterns])
    assert sorted(listed.tolist()) == list(range(len(dataset.images)))
    assert dataset.images[dataset.textures[0], 0, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("table", ["textures", "patterns"])
def test_scenes_take_content_by_its_chance(dataset, table):
    images = torch.full_like(dataset.images, 128)
    images[getattr(dataset, table)] = 0
    marked, recipe = replace(dataset, images=images), replace(PLAIN, **{table: 0.3})
    scene = scenes.sharp(RandomSource(400, 8, CPU), marked, recipe, native=0, flat=0)
    assert (scene.amax((1, 2, 3)) < 0.01).float().mean() == pytest.approx(0.3, abs=0.07)


@pytest.mark.parametrize(
    "make",
    [
        surfaces.fabric,
        lambda rng, photos: surfaces.texture(rng, photos + 0.1 * rng.normal(), photos),
        prints.halftone,
        meshes.mesh,
        stars.star_field,
    ],
    ids=["fabric", "texture", "halftone", "mesh", "star_field"],
)
def test_synthesis_adds_fine_detail_on_the_right_device(make):
    photos = torch.full((32, 3, 64, 64), 0.5)
    # Whatever is made without naming its device lands elsewhere, and fails when it is used.
    with torch.device("meta"):
        pictures = make(RandomSource(32, 64, CPU), photos)
    assert pictures.shape == photos.shape
    assert pictures.isfinite().all()
    assert imaging.rms(pictures - imaging.blur(pictures, 1.5)).median() > 2 * imaging.LEVEL


def test_stars_are_as_many_as_asked_for():
    density = torch.full((8, 1, 128, 128), 0.004)
    light = stars.starlight(RandomSource(8, 128, CPU), density, torch.tensor(0.5))[:, 1:2]
    peaks = (light == torch.nn.functional.max_pool2d(light, 3, 1, 1)) & (light > 0.3)
    assert peaks.float().mean() == pytest.approx(0.004, rel=0.15)


@pytest.mark.parametrize("photons", [0.1, 1.0, 6.0])
def test_the_target_of_a_photomultiplier_is_its_mean(photons):
    signal, expected = pulses(RandomSource(8, 192, CPU), torch.full((8, 3, 192, 192), photons))
    standard_error = signal.std((1, 2, 3)) / signal[0].numel() ** 0.5
    assert ((signal - expected).mean((1, 2, 3)).abs() < 4 * standard_error).all()


@pytest.mark.parametrize("kind", ["photomultiplier", "quantised", "sharpened", "ct", "stripes"])
def test_noise_does_not_move_the_mean(dataset, kind):
    noisy, clean, _ = pairs(kind, dataset, size=64)
    shift = (noisy - clean).mean((1, 2, 3)) / imaging.rms(noisy - clean).flatten()
    assert shift.median().abs() < 0.02


def test_dim_data_has_few_values_and_its_target_is_not_rounded(dataset):
    noisy, clean, _ = pairs("quantised", dataset)
    assert 2 <= min(len(x.unique()) for x in noisy) <= 8
    assert 20 <= max(len(x.unique()) for x in noisy) <= 45
    assert min(len(x.unique()) for x in clean) > 100


def test_impulses_alone_leave_the_other_pixels(dataset):
    noisy, clean, _ = pairs("impulses", dataset, size=64)
    changed = ((noisy - clean).abs() > 0.51 * imaging.LEVEL).float().mean((1, 2, 3))
    alone = changed[changed < 0.2]
    assert len(alone) > len(changed) / 2
    assert alone.min() < 0.002
    assert alone.max() > 0.08


def test_stripes_run_the_whole_way_in_either_direction(dataset):
    noisy, clean, _ = pairs("stripes", dataset)
    noise = noisy - clean
    for axis in (2, 3):
        share = imaging.rms(noise.mean(axis, keepdim=True)) / imaging.rms(noise)
        assert (share > 0.9).float().mean() > 0.1


@pytest.mark.parametrize("quality", [5, 15, 40])
def test_coarse_jpeg_agrees_with_libjpeg_at_any_offset(quality):
    coarse = np.random.default_rng(0).integers(40, 216, (16, 16, 3), dtype=np.uint8)
    pixels = np.array(Image.fromarray(coarse).resize((64, 64), Image.Resampling.BICUBIC))

    def libjpeg(top, left):
        file = io.BytesIO()
        padded = np.pad(pixels, ((top, 16 - top), (left, 16 - left), (0, 0)), mode="edge")
        Image.fromarray(padded).save(file, "JPEG", quality=quality)
        return np.asarray(Image.open(file))[top : top + 64, left : left + 64]

    candidates = np.stack([libjpeg(top, left) for top in range(16) for left in range(16)])
    rgb = torch.from_numpy(pixels).permute(2, 0, 1).expand(8, -1, -1, -1) / 255
    ours = jpeg.compress_cropped(RandomSource(8, 64, CPU), rgb, torch.tensor(50 / quality), 1)
    offsets = set()
    for picture in ours.permute(0, 2, 3, 1).numpy() * 255:
        errors = np.abs(candidates - picture).mean((1, 2, 3))
        assert errors.min() < 0.3 * np.abs(pixels - picture).mean()
        offsets.add(errors.argmin())
    assert 0 in offsets
    assert len(offsets) > 2


def test_no_kind_has_all_its_jpeg_blocks_on_the_grid(dataset, monkeypatch):
    def compress(rng, rgb, *_):
        sizes.append(rng.size)
        return rgb

    sizes = []
    monkeypatch.setattr(jpeg, "compress", compress)
    for kind in KINDS:
        pairs(kind, dataset, count=2, size=32)
    assert sizes
    assert 32 not in sizes  # a picture that may be cropped is compressed with a margin


def test_dense_pairs_have_more_detail_than_the_usual_crop(dataset):
    def detail(pictures):
        return pictures.diff().abs().mean()

    torch.manual_seed(0)
    usual = scenes.sharp(RandomSource(64, 32, CPU), dataset, PLAIN, native=0.4, flat=0)
    noisy, clean, _ = pairs("dense", dataset)
    assert torch.equal(noisy, clean)
    assert detail(clean) > 1.4 * detail(usual)


def test_defocused_pairs_are_softer_than_dense_ones_and_have_no_noise(dataset):
    torch.manual_seed(0)
    noisy, clean, sigma = pairs("defocused", dataset)
    assert torch.equal(noisy, clean)
    assert not sigma.any()
    assert clean.std((2, 3)).mean() < 0.95 * pairs("dense", dataset).clean.std((2, 3)).mean()
