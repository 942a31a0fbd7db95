"""The frame model's training: its examples, and the weights that it gives the engine."""

import random

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
import torch.nn.functional as F

from denoise import Pipeline, filters
from training import network
from training.dataset import Dataset
from training.frames.clips import is_clipped, is_gray, simulate_clips
from training.frames.examples import simulate
from training.frames.movement import shaken
from training.frames.recipe import FrameRecipe
from training.frames.task import FrameTask
from training.simulator.examples import KINDS
from training.simulator.random_source import RandomSource
from training.task import TaskTrainer

TINY = FrameRecipe(tier="fast", patch=32, fresh=16, pool=16, batch=4, clip=0, warmup_steps=0)


@pytest.fixture
def dataset():
    images = F.interpolate(torch.rand(2, 3, 64, 64), 512, mode="bicubic").clamp(0, 1)
    table = torch.arange(2)
    return Dataset((images * 255).byte().permute(0, 2, 3, 1), table, table, table)


def only(kind, *settings):
    return TINY.changed([*(f"{each}={int(each == kind)}" for each in KINDS), *settings])


@pytest.mark.parametrize("kind", ["gaussian", "raw", "photon", "photomultiplier"])
def test_merged_neighbours_are_nearer_the_answer_than_the_frame_is(dataset, kind):
    calm = "still=1 ends=0 alone=0 cuts=0 flashes=0 shared_noise=0 non_blind=0 stronger=0"
    features, answers, _ = simulate(dataset, only(kind, *calm.split()))
    far = features[:, 36:48]
    ratios = (far - answers).square().mean((1, 2, 3)) / answers.square().mean((1, 2, 3))
    assert ratios.median() < 0.3


@pytest.mark.parametrize("changes", ["shaken=0 compressed=0", "shaken=1", "compressed=1"])
def test_changed_clips_keep_white_noise_and_gray_stays_gray(dataset, changes):
    torch.manual_seed(0)
    clips = simulate_clips(dataset, TINY.changed(changes.split()), {"gaussian": 32})
    unclipped = ~is_clipped(clips.noisy).flatten()
    noise = ((clips.noisy - clips.clean) / clips.sigma)[unclipped]
    assert noise.std((1, 2, 3)).sub(1).abs().max() < 0.05
    assert is_gray(clips.noisy).any()
    assert torch.equal(is_gray(clips.noisy), is_gray(clips.neighbours[:, 0]))


def test_a_shaken_frame_is_as_often_sharper_than_its_neighbour_as_softer():
    torch.manual_seed(0)
    frames = torch.rand(400, 1, 1, 32, 32).expand(-1, 2, -1, -1, -1)
    detail = shaken(RandomSource(400, 32, frames.device), frames, (0, 5)).std((2, 3, 4))
    ratios = detail[:, 0] / detail[:, 1]
    assert 0.1 < (ratios > 1.2).float().mean() < 0.4
    assert 0.1 < (ratios < 1 / 1.2).float().mean() < 0.4
    assert detail.max() < 1.01 * frames.std((2, 3, 4)).max()


def test_a_step_trains_the_new_inputs_and_the_engine_runs_the_result(dataset, tmp_path):
    recipe = TINY.changed(["groups=1-2", "seconds=0.001", "reuse=0.5"])
    trainer = TaskTrainer(FrameTask(dataset, recipe), recipe)
    before = trainer.net.head.weight.detach().clone()
    trainer.run()
    assert (trainer.net.head.weight != before)[:, 16:].all()
    network.export(trainer.net, tmp_path / "frames.safetensors", "")
    pipeline = Pipeline([filters.Neural(weights=tmp_path / "frames.safetensors")], "cpu")
    clip = np.random.default_rng(0).normal(128, 20, (4, 24, 24)).astype(np.float32)
    results = [pipeline(clip[:count], time_axis=0)[0] for count in (2, 3, 4)]
    assert not np.array_equal(results[0], results[1])
    assert np.array_equal(results[1], results[2])


def test_uncropped_clips_give_examples_of_the_same_shape(dataset):
    cropped, whole = (simulate(dataset, only("gaussian", f"crops={n}")) for n in (2, 1))
    assert [each.shape for each in whole] == [each.shape for each in cropped]


def test_colour_clips_can_be_spared_the_flashes_that_gray_ones_get(dataset):
    torch.manual_seed(0)
    recipe = only("gaussian", "crops=1", "fresh=48", "flashes=1", "colour_flashes=0", "padded=0")
    features, _, weights = simulate(dataset, recipe)
    gray = is_gray(F.pixel_shuffle(features[:, :12], 2)).flatten()
    assert 0 < gray.sum() < len(gray)
    assert torch.equal(weights.amax((1, 2, 3)) > 1, gray)


def test_sharpening_raises_a_flash_in_the_target_alone_and_keeps_its_light(dataset):
    def examples(amount):
        torch.manual_seed(0)
        random.seed(0)
        plain = "crops=1 patch=64 fresh=4 flashes=1 padded=0 non_blind=0 stronger=0 floor=0"
        return simulate(dataset, only("photon", *plain.split(), f"flash_sharpening={amount}"))

    (features, answers, _), (same, sharper, _) = examples(0), examples(0.5)
    assert torch.equal(features, same)
    assert (sharper - answers).max() > 0.01
    assert (sharper - answers).sum().abs() < 0.1 * (sharper - answers).abs().sum()
