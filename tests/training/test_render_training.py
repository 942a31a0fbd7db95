"""The path tracer against known answers, and the render task against the engine."""

import shutil

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="training needs PyTorch")

from host_tracer import host_launch  # noqa: E402
from test_training import Capturable  # noqa: E402

from training.dataset import Dataset  # noqa: E402
from training.renders import tracing  # noqa: E402
from training.renders.draws import Draws  # noqa: E402
from training.renders.examples import to_levels  # noqa: E402
from training.renders.geometry import Form, Shapes, pointing  # noqa: E402
from training.renders.materials import Kind  # noqa: E402
from training.renders.scenes import SCENE, VIEW, LightKind, make_scene  # noqa: E402
from training.renders.task import RenderRecipe, RenderTask  # noqa: E402
from training.task import TaskTrainer  # noqa: E402

SIDE = 16
PHOTOS = torch.randint(256, (2, 512, 512, 3), generator=torch.manual_seed(0), dtype=torch.uint8)
NONE = np.zeros(3)


@pytest.fixture(scope="module")
def tracer(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("running the tracer with no GPU needs g++")
    return tracing.Tracer(PHOTOS, host_launch(tmp_path_factory.mktemp("tracer"), SIDE), SIDE)


def render(tracer, shapes, materials, lights, sampling=0, samples=64, **fields):
    """From 5 m above the origin, looking down on a square of 1 m."""
    scene, view = np.zeros(1, SCENE), np.zeros(1, VIEW)
    for name, value in (shapes.hierarchies() | {"sun": -1, "sky": -1} | fields).items():
        scene[name] = value
    for number, (kind, colour) in enumerate(materials):
        for name, value in ("kind", kind), ("colour", colour), ("roughness", 0.002):
            scene["materials"][name][0, number] = value
    scene["materials"]["albedo_gain"] = 1
    scene["lights"][0, : len(lights)], scene["light_count"] = lights, len(lights)
    view["eye"], view["ahead"], view["right"], view["down"] = (
        (0, 5, 0),
        (0, -5, 0),
        (1, 0, 0),
        (0, 0, 1),
    )
    view["most_bounces"], view["brightest"], view["sampling"] = 1, 1e9, sampling
    return tracer.trace(scene, view, [samples])[0, 0].numpy()


def ground():
    shapes = Shapes()
    shapes.add(Form.SHEET, NONE, (50, 1e-3, 50), 0)
    return shapes


@pytest.mark.parametrize("sampling", range(3))
def test_a_bulb_lights_the_ground_by_the_inverse_square_law(tracer, sampling):
    shapes, centre = ground(), np.array([3, 4, 0])
    shapes.add(Form.SPHERE, centre, 1, 1, light=0)
    bulb = LightKind.BULB, centre, NONE, NONE, 1, np.full(3, 10)
    found = render(tracer, shapes, [(Kind.DIFFUSE, 0.5), (Kind.EMITTER, 10)], [bulb], sampling)
    assert found[:3].mean() == pytest.approx(0.5 * 10 * (1 / 5) ** 2 * (4 / 5), 0.01)
    np.testing.assert_allclose(found[3:].mean((1, 2)), [0.5, 0.5, 0.5, 0, 1, 0], atol=1e-5)


@pytest.mark.parametrize("kind", [Kind.DIFFUSE, Kind.METAL, Kind.PLASTIC])
def test_sampling_the_sky_changes_no_mean(tracer, kind):
    sky = LightKind.SKY, (0, 1, 0), NONE, NONE, 0, NONE
    sun = LightKind.SUN, (0, -1, 0), NONE, NONE, 0.1, NONE  # it is never seen
    keys = {"sky_colour": 1, "samples": 256}
    sampled = render(tracer, ground(), [(kind, 0.6)], [sky], sky=0, **keys)[:3].mean()
    assert sampled == pytest.approx(
        render(tracer, ground(), [(kind, 0.6)], [sun], **keys)[:3].mean(), 0.02
    )
    assert 0.7 < sampled < 0.95  # the sky is from 1 at the horizon to 1.5 overhead


def test_the_hierarchy_finds_every_shape(tracer):
    rng, shapes = Draws(0), Shapes()
    places = (np.arange(SIDE) + 0.5) / SIDE - 0.5
    chosen = np.array([rng.chance(0.6) for _ in range(SIDE**2)]).reshape(SIDE, SIDE)
    for row, column in zip(*np.nonzero(chosen), strict=True):
        form = rng.choice([Form.BOX, Form.SPHERE, Form.CONE])
        centre, turn = (places[column], 0, places[row]), pointing(rng.direction())
        shapes.add(form, centre, 0.25 / SIDE, 0, turn, profile=0.7)
    found = render(tracer, shapes, [(Kind.EMITTER, 1)], [], sampling=1)
    np.testing.assert_array_equal(found[0] > 0, chosen)


def test_the_task_learns_from_random_scenes_inside_cuda_graphs(tracer):
    scenes, views = tracing.gather(make_scene(seed, len(PHOTOS)) for seed in range(3))
    traced = tracer.trace(scenes, views[::5], np.minimum(tracing.SAMPLES, 4)).half()
    assert traced.isfinite().all()
    table = torch.arange(len(PHOTOS))
    recipe = RenderRecipe(tier="fast", batch=16, pool=16, fresh=16, warmup_steps=0)
    trainer = TaskTrainer(RenderTask(traced, Dataset(PHOTOS, table, table, table), recipe), recipe)
    trainer.task.refresh()

    def loss():
        return np.mean([trainer.task.loss(trainer.net).item() for _ in range(4)])

    before = loss()
    trainer.optimiser.rate.fill_(0.3)
    for _ in range(12):
        trainer.step()
    assert loss() < 0.9 * before
    with torch.device("meta"), Capturable():
        trainer.task.refresh()
        trainer.step()


def test_a_teacher_does_not_darken_a_noisy_target():
    table, recipe = torch.arange(len(PHOTOS)), RenderRecipe(pool=1, fresh=1, distil=0.5)
    task = RenderTask(torch.zeros(1, 13, 9, 64, 64), Dataset(PHOTOS, table, table, table), recipe)
    features, light = torch.zeros(1, 40, 32, 32), torch.empty(1, 12, 32, 32).exponential_()
    level = to_levels(torch.ones(()))
    features[:, :12] = 4 * (level - 0.5)
    answers = task._taught(lambda x: 0 * x[:, :12], features, to_levels(light) - level)
    torch.testing.assert_close(level + answers, to_levels((light + 1) / 2))
