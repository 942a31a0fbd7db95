"""The structs that kernels and shaders take. Their layouts are read from the kernels' sources."""

import re
from functools import cache
from pathlib import Path

import numpy as np

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package once installed, beside it in a checkout.
SOURCES = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"
_SCALARS = {"int": "i4", "u32": "u4", "uint": "u4", "i64": "i8", "float": "f4", "double": "f8"}


def declared(file: str | Path, name: str) -> np.dtype:
    """The layout of the C or GLSL struct `name`, which holds only scalars and addresses."""
    text = re.sub(r"//.*", "", (SOURCES / file).read_text(encoding="utf-8"))
    [body] = re.findall(rf"(?:struct|uniform) {name} {{(.*?)(?:}}|DEVICE)", text, re.DOTALL)
    if "IMAGES;" in body:
        images = (SOURCES / "vulkan" / "images.glsl").read_text(encoding="utf-8")
        body = body.replace("IMAGES", re.findall(r"#define IMAGES (.*?)/\*", images, re.DOTALL)[0])
    fields = []
    for statement in body.split(";")[:-1]:
        kind, *names = re.findall(r"\w+", re.sub(r"\bconst\b", "", statement))
        # GLSL's addresses are buffer references, whose names are capitalised.
        is_address = "*" in statement or kind[0].isupper()
        fields += [(each, "u8" if is_address else _SCALARS[kind]) for each in names]
    return np.dtype(fields, align=True)


def struct(**fields: type) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


def pack(layout: np.dtype, **values: float) -> np.ndarray:
    """One struct; fields that are not named are zero."""
    zeros, as_bytes = _blank(layout)
    fields = zeros | values
    assert len(fields) == len(zeros), f"the struct has no {', '.join(values.keys() - zeros.keys())}"
    # As plain bytes: CuPy would have NumPy describe every field at every launch.
    return np.ndarray(1, as_bytes, np.array(tuple(fields.values()), layout))


@cache
def _blank(layout: np.dtype) -> tuple[dict[str, float], np.dtype]:
    return dict.fromkeys(layout.names or (), 0), np.dtype((np.void, layout.itemsize))
