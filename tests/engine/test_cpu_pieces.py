"""How the CPU cuts a layer into pieces, and spreads them over threads."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest
import reference
from cpu_layers import poisoned, run

from denoise import Pipeline, backends, filters
from denoise.backends import cpu_count
from denoise.backends.cpu import arena, stages
from denoise.backends.cpu.convolution import Features, convolve, layer_stage, prepare_weights
from denoise.backends.cpu.jit import Processor
from denoise.backends.threads import for_each
from denoise.graph.network import Convolution, Resampling


@pytest.mark.parametrize(
    "resampling", [Resampling.SAME, Resampling.SPACE_TO_DEPTH], ids=["same", "space-to-depth"]
)
@pytest.mark.parametrize("size", [(14, 1034), (12, 24), (26, 10)], ids=str)
@pytest.mark.parametrize("inputs", [32, 96], ids=["bands", "squares"])
def test_pieces_join_and_leave_the_border_zero(inputs, size, resampling):
    rng = np.random.default_rng(0)
    layer = Convolution(
        "layer", reference.random_weights(rng, 32, inputs, 3, 3), resampling=resampling
    )
    source = Features(*size, inputs)
    source.cells[...] = rng.standard_normal(source.cells.shape)
    expected = reference.convolve(source.cells.transpose(2, 0, 1), layer.weights)
    expected = (
        reference.space_to_depth(expected) if resampling == Resampling.SPACE_TO_DEPTH else expected
    )

    result = convolve(layer, prepare_weights(layer), source, None)
    np.testing.assert_allclose(result.cells.transpose(2, 0, 1), expected, 0, 1e-4)
    result.cells[...] = 0
    assert not result.padded.any()


def denoised(image):
    return Pipeline([filters.Neural("fast")], "cpu")(image)


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def test_a_result_does_not_depend_on_what_the_arena_held():
    backend, image = backends.get("cpu"), noise(37, 51)
    backend.release()
    expected = denoised(image)
    kept = backend.networks.arena
    kept.memory[...] = kept.scratch[...] = np.nan
    np.testing.assert_array_equal(denoised(image), expected)
    assert backend.networks.arena is kept


def test_the_arena_is_given_back_for_a_smaller_budget_and_on_release():
    backend = backends.get("cpu")
    denoised(noise(400, 400))
    large = backend.networks.arena.memory.nbytes
    denoised(noise(40, 40))
    assert 0 < backend.networks.arena.memory.nbytes < large / 10
    backend.release()
    assert not backend.networks.arena.memory.nbytes


@pytest.mark.parametrize("spins", [1, stages.SPINS])
def test_many_threads_give_the_same_result(monkeypatch, spins):
    backend, image = backends.get("cpu"), noise(300, 301)
    expected = denoised(image)
    backend.release()
    monkeypatch.setattr(stages, "SPINS", spins)
    monkeypatch.setattr(arena, "cpu_count", lambda: 16)
    with ThreadPoolExecutor(16) as pool:
        monkeypatch.setattr(stages, "pool", lambda: pool)
        np.testing.assert_array_equal(denoised(image), expected)
    backend.release()


def test_ctrl_c_stops_the_threads_before_it_reaches_the_caller(monkeypatch):
    layer = Convolution("layer", reference.random_weights(np.random.default_rng(0), 32, 32, 3, 3))
    source, busy, last = (poisoned(128, 128, 32) for _ in range(3))
    source.padded[...] = 1
    stage, threads = layer_stage(layer, prepare_weights(layer), source, None, busy), []

    def interrupted(thread):
        threads.append(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(Future, "result", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run([stage] * 5000 + [last.clearing(128, 128)])
    assert threads[0].done()
    assert np.isnan(last.padded).all()


@pytest.mark.parametrize("count", [0, 1, 100])
def test_results_come_in_the_order_of_the_pieces(count):
    assert for_each(str, iter(range(count))) == [str(piece) for piece in range(count)]


def test_an_error_reaches_the_caller_and_stops_the_other_threads():
    started, count = [], 200 * cpu_count()

    def work(piece):
        started.append(piece)
        if piece == 1:
            raise MemoryError
        time.sleep(0.01)

    with pytest.raises(MemoryError):
        for_each(work, range(count))
    assert len(started) < count


class WideProcessor(Processor):
    """AVX-512's width, in whatever instructions it has."""

    lanes = 16


@pytest.mark.parametrize("step", [filters.DCT(sigma=60), filters.NLM(sigma=60)], ids=["dct", "nlm"])
@pytest.mark.parametrize("size", [(1, 1), (21, 35)], ids=str)
def test_patch_filters_are_the_same_in_wide_registers(monkeypatch, step, size):
    image = noise(*size).astype(np.float32)
    expected, wide = Pipeline([step], "cpu")(image), WideProcessor("", Processor.here().features)
    monkeypatch.setattr(Processor, "here", lambda: wide)
    np.testing.assert_allclose(Pipeline([step], "cpu")(image), expected, 0, 1e-3)


def test_a_run_keeps_its_arena_when_another_thread_releases_it(monkeypatch):
    image, plan = noise(37, 51), arena.Arena.plan
    expected = denoised(image)

    def plan_and_release(*arguments):
        layers = plan(*arguments)
        backends.get("cpu").release()
        return layers

    monkeypatch.setattr(arena.Arena, "plan", plan_and_release)
    np.testing.assert_array_equal(denoised(image), expected)
