"""Models: a description and weights, read from a file and lowered to operations."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from denoise.errors import InputError
from denoise.graph import Operation
from denoise.graph.values import Guide
from denoise.models import lowering, neighbours, weights
from denoise.models.description import FORMAT_1_INPUTS, Description, unet
from denoise.models.fp8_range import within_fp8_range

SHIPPED = Path(__file__).parents[1] / "weights"


class Model:
    """Its operations are the same for every image, so what is compiled from them can be kept."""

    def __init__(self, description: Description, tensors: Mapping[str, np.ndarray]) -> None:
        self.description, self.tensors = description, tensors
        given = (each for each in description.guides if not neighbours.is_merged(each.name))
        self.guides = tuple(Guide(each.name, each.channels) for each in given)
        self.merges = neighbours.merges(description)
        self.layers = lowering.layers(description, tensors)
        self.operations: tuple[Operation, ...] = (
            lowering.encode(description),
            *self.layers,
            lowering.decode(description),
        )

    def operations_in(self, precision: str) -> tuple[Operation, ...]:
        return self._mixed_operations if precision == "mixed" else self.operations

    @cached_property
    def _mixed_operations(self) -> tuple[Operation, ...]:
        encode, *_, decode = self.operations
        chosen = self.description.fp8_layers
        layers = lowering.layers(self.description, within_fp8_range(self.description, self.tensors))
        pairs = zip(layers, self.description.layers, strict=True)
        return encode, *(replace(each, fp8=layer.name in chosen) for each, layer in pairs), decode

    @property
    def macs_per_pixel(self) -> float:
        return sum(layer.weights.size / layer.stride**2 for layer in self.layers)


def name_of(quality: str, kind: str = "photo") -> str:
    """Of a shipped model. Only photos have one for `best`, so other kinds use `balanced`'s."""
    return quality if kind == "photo" else f"{kind}_{'fast' if quality == 'fast' else 'balanced'}"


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
    description, tensors, _ = weights.read(path)
    return Model(description, tensors)


def build(tensors: dict[str, np.ndarray], widths: list[int], depths: list[int]) -> Model:
    """The U-Net that a file of format 1 with these tensors and this architecture holds."""
    description = Description(FORMAT_1_INPUTS, unet(widths, depths))
    return Model(description, weights.unpack(description, tensors))
