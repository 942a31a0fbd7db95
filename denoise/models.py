"""Reads a weights file into a model: the U-Net's shape is known here and nowhere else."""

import json
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from denoise.errors import InputError
from denoise.graph.network import (
    INPUT_CHANNELS,
    OUTPUT_CHANNELS,
    PLANE,
    Convolution,
    Model,
    Resampling,
)

FORMAT_VERSION = "1"
SHIPPED = Path(__file__).with_name("weights")
WIDTH_STEP = 32  # what the kernels' epilogue stores at once


@cache
def shipped(quality: str) -> Model:
    return load(SHIPPED / f"{quality}.safetensors")


def load(path: Path) -> Model:
    """The model in a file from `training/`. It is read again only if the file has changed."""
    try:
        return _read(path.resolve(), path.stat().st_mtime_ns)
    except OSError as error:
        raise InputError(f"{path}: cannot read the weights: {error.strerror or error}") from error
    except KeyError as error:
        raise InputError(f"{path}: not a denoise weights file: it lacks {error}") from error
    except (SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"{path}: cannot use the weights: {error}") from error


@lru_cache(maxsize=4)
def _read(path: Path, modified: int) -> Model:
    with safe_open(path, framework="numpy") as file:
        metadata = file.metadata() or {}
        if (version := metadata["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"their format version is {version}; upgrade denoise to read it")
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    architecture = json.loads(metadata["architecture"])
    return build(tensors, architecture["widths"], architecture["depths"])


def build(tensors: dict[str, np.ndarray], widths: list[int], depths: list[int]) -> Model:
    """Lay a U-Net's tensors, named and shaped as PyTorch has them, out as layers."""
    if not widths or len(widths) != len(depths) or any(width % WIDTH_STEP for width in widths):
        raise ValueError(f"each level needs a depth, and a width that {WIDTH_STEP} divides")
    layers: list[Convolution] = []

    def take(name: str, *shape: int) -> np.ndarray:
        tensor = tensors[f"{name}.weight"]
        if tensor.shape != shape or tensor.dtype != np.float16:
            raise ValueError(f"{name} is {tensor.dtype} {tensor.shape}, not float16 {shape}")
        # By the exponent's bits: np.isfinite on halves would slow every start.
        if (tensor.view(np.uint16) & 0x7FFF).max() >= 0x7C00:
            raise ValueError(f"{name} holds NaN or infinity")
        return tensor

    def add_blocks(side: str, level: int) -> None:
        shape = (widths[level], widths[level], 3, 3)
        for block in range(depths[level]):
            first, second = (f"{side}.{level}.{block}.{part}" for part in ("first", "second"))
            entry = layers[-1]
            layers.append(Convolution(first, take(first, *shape), relu=True))
            layers.append(Convolution(second, take(second, *shape), residual=entry))

    def take_step(name: str, level: int) -> np.ndarray:
        """A 2x2 step's tensor as (coarse channels, folded fine channels, 1, 1)."""
        coarse, fine = widths[level + 1], widths[level]
        planes = take(name, coarse, fine, 2, 2).reshape(coarse, fine // PLANE, PLANE, 4)
        return planes.swapaxes(2, 3).reshape(coarse, 4 * fine, 1, 1)

    layers.append(Convolution("head", take("head", widths[0], INPUT_CHANNELS, 3, 3)))
    skips = []
    for level in range(len(widths) - 1):
        add_blocks("encoder", level)
        layers[-1] = replace(layers[-1], resampling=Resampling.FOLD)
        skips.append(layers[-1])
        layers.append(Convolution(f"down.{level}", take_step(f"down.{level}", level)))
    add_blocks("encoder", len(widths) - 1)
    for level in reversed(range(len(widths) - 1)):
        weights = take_step(f"up.{level}", level).swapaxes(0, 1)
        layers.append(
            Convolution(f"up.{level}", weights, residual=skips[level], resampling=Resampling.UNFOLD)
        )
        add_blocks("decoder", level)
    layers.append(Convolution("tail", take("tail", OUTPUT_CHANNELS, widths[0], 3, 3)))
    return Model(tuple(layers))
