"""The file of sparse weights that may lie beside a model's, for mixed precision to use.

It is safetensors. Each of its layers has a `NAME.kept`, `NAME.mask` and `NAME.scale`, which are the
fields of `SparseWeights`, with the mask packed into bits.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from denoise.graph.sparsity import GROUP, KEPT, SparseWeights
from denoise.models.description import Description

FORMAT_VERSION = "sparse 1"
_NAN_BITS = 0x7F


def beside(weights: Path) -> Path:
    return weights.with_suffix(".sparse.safetensors")


def digest(tensors: Mapping[str, np.ndarray]) -> str:
    """Names the dense weights that sparse ones were trained to work with."""
    found = hashlib.sha256()
    for name in sorted(tensors):
        found.update(np.ascontiguousarray(tensors[name]).data)
    return found.hexdigest()


def read(
    path: Path, description: Description, tensors: Mapping[str, np.ndarray]
) -> dict[str, SparseWeights]:
    """Raises KeyError for what a file lacks, and ValueError or TypeError for what is wrong."""
    with safe_open(path, framework="numpy") as file:
        metadata = file.metadata() or {}
        if (version := metadata["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"their format version is {version}, not {FORMAT_VERSION}")
        if metadata["dense_sha256"] != digest(tensors):
            raise ValueError("they were trained for other weights; remove them or train them anew")
        stored = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    names = {name.rpartition(".")[0] for name in stored}
    if unknown := names - description.prunable_layers:
        raise ValueError(f"{min(unknown)} is no layer that can be sparse")
    return {name: _unpack(name, stored, description.shapes[name]) for name in names}


def write(
    path: Path, layers: Mapping[str, SparseWeights], tensors: Mapping[str, np.ndarray], command: str
) -> None:
    stored = {}
    for name, layer in layers.items():
        stored[f"{name}.kept"] = np.ascontiguousarray(layer.kept)
        stored[f"{name}.mask"] = np.ascontiguousarray(np.packbits(layer.mask, -1))
        stored[f"{name}.scale"] = np.array([layer.scale], np.float32)
    metadata = {"format_version": FORMAT_VERSION, "dense_sha256": digest(tensors)}
    save_file(stored, path, metadata | {"training_command": command})


def _unpack(name: str, stored: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> SparseWeights:
    kept, scale = stored[f"{name}.kept"], stored[f"{name}.scale"].item()
    mask = np.unpackbits(stored[f"{name}.mask"], -1)
    outputs, inputs, *window = shape
    shapes = [(outputs, *window, count) for count in (inputs // GROUP * KEPT, inputs)]
    if [kept.shape, mask.shape] != shapes or kept.dtype != np.uint8:
        raise ValueError(f"{name} has the wrong shape or type")
    if np.any(sum(mask[..., n::GROUP] for n in range(GROUP)) != KEPT):
        raise ValueError(f"{name} does not keep {KEPT} of every {GROUP} weights")
    if not np.isfinite(scale) or (kept & _NAN_BITS == _NAN_BITS).any():
        raise ValueError(f"{name} holds NaN or infinity")
    return SparseWeights(kept, mask.view(bool), scale)
