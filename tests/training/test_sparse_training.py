"""Pruning to 2:4 sparsity, and the run that makes a model's sparse weights."""

# ruff: noqa: E402

import shutil

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="training needs the `training` extra (PyTorch)")

from test_training import CPU, ONLY_GAUSSIAN, SMALL, photos  # noqa: F401

from denoise import models
from training.dataset import load_dataset
from training.sparse import __main__ as command_line
from training.sparse.pruning import Projection, largest, prune
from training.sparse.trainer import SparseRecipe, SparseTrainer

LAYER = "encoder.2.0.second"
SETTINGS = [*SMALL, *ONLY_GAUSSIAN, f"layers={LAYER}", "pruning_rounds=10", "seconds=0.2"]


@pytest.fixture
def moments():
    """Of inputs that are much alike, as features are."""
    inputs = torch.randn(2000, 8) @ torch.randn(8, 64) + 0.1 * torch.randn(2000, 64)
    return (inputs.T @ inputs).double()


def error(difference, moments):
    return (difference.double() @ moments * difference).sum().sqrt()


def test_the_kept_weights_make_up_for_the_others(moments):
    weights = torch.randn(16, 64)
    sparse = prune(weights, moments, 60)
    assert ((sparse != 0).view(-1, 4).sum(1) == 2).all()
    assert error(sparse - weights, moments) < error(weights * ~largest(weights), moments) / 5


def test_a_projected_step_is_sparse_and_keeps_its_effect(moments):
    step, gradient, mask = torch.randn(16, 64), torch.randn(16, 64), largest(torch.randn(16, 64))
    projection = Projection(mask, moments, 8)
    moved = projection.of_step(step)
    assert not moved[~mask].any()
    assert error(moved - step, moments) < error(step * ~mask, moments) / 5
    slopes = (gradient * moved).sum(), (projection.of_gradient(gradient) * step).sum()
    torch.testing.assert_close(*slopes, rtol=1e-4, atol=1e-3)


def test_a_run_trains_only_the_kept_weights_and_exports_what_it_ends_with(photos, tmp_path):  # noqa: F811
    dataset = load_dataset([photos], CPU, drawn=1)
    trainer = SparseTrainer(dataset, SparseRecipe().changed(SETTINGS))
    before = {name: each.clone() for name, each in trainer.net.state_dict().items()}
    trainer.run()
    after, name = trainer.net.state_dict(), f"{LAYER}.weight"
    assert [each for each in before if not torch.equal(before[each], after[each])] == [name]
    assert torch.equal(before[name] == 0, after[name] == 0)

    path = shutil.copy(models.SHIPPED / "fast.safetensors", tmp_path / "own.safetensors")
    trainer.export(path, "test")
    [layer] = [each for each in models.load(path).operations_in("mixed")[1:-1] if each.sparse]
    np.testing.assert_array_equal(layer.sparse.dense(), after[name])


def test_a_layer_that_cannot_be_sparse_is_named(photos, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr("training.__main__.load_dataset", lambda *a, **_: load_dataset(*a, drawn=1))
    with pytest.raises(SystemExit, match="'head' matches none"):
        command_line.main([str(photos), "--out", str(tmp_path), "--set", *SETTINGS, "layers=head"])
