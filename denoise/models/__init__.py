"""Models: a description and weights, read from a file and lowered to operations."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from denoise.errors import InputError
from denoise.graph import Operation
from denoise.graph.sparsity import SparseWeights
from denoise.graph.values import Guide
from denoise.models import lowering, neighbours, weights
from denoise.models.description import FORMAT_1_INPUTS, Description, unet
from denoise.models.fp8_range import within_fp8_range

SHIPPED = Path(__file__).parents[1] / "weights"


class Model:
    """Its operations are the same for every image, so what is compiled from them can be kept."""

    def __init__(
        self, description: Description, tensors: Mapping[str, np.ndarray], path: Path | None = None
    ) -> None:
        self.description, self.tensors, self._path = description, tensors, path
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
        chosen, pruned = self.description.fp8_layers, self._sparse_weights()
        layers = lowering.layers(self.description, within_fp8_range(self.description, self.tensors))
        marked = (
            replace(each, fp8=layer.name in chosen, sparse=pruned.get(layer.name))
            for each, layer in zip(layers, self.description.layers, strict=True)
        )
        return encode, *marked, decode

    def _sparse_weights(self) -> dict[str, SparseWeights]:
        from denoise.models import sparse

        if not self._path or not (path := sparse.beside(self._path)).exists():
            return {}
        with _reading(path):
            return sparse.read(path, self.description, self.tensors)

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
    with _reading(path):
        return _read(path.resolve(), path.stat().st_mtime_ns)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot read the weights: {error.strerror or error}") from error
    except KeyError as error:
        raise InputError(f"{path}: not a denoise weights file: it lacks {error}") from error
    except (SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"{path}: cannot use the weights: {error}") from error


@lru_cache(maxsize=4)
def _read(path: Path, modified: int) -> Model:
    description, tensors, _ = weights.read(path)
    return Model(description, tensors, path)


def build(tensors: dict[str, np.ndarray], widths: list[int], depths: list[int]) -> Model:
    """The U-Net that a file of format 1 with these tensors and this architecture holds."""
    description = Description(FORMAT_1_INPUTS, unet(widths, depths))
    return Model(description, weights.unpack(description, tensors))
