"""Restating gAMA, cHRM and cICP as an ICC profile, for formats that hold only that."""

import struct
from dataclasses import replace

import numpy as np

from denoise.io.metadata import Metadata
from denoise.io.picture import Array

SRGB_CICP = (1, 13)
UNSPECIFIED = 2
_D65 = (0.3127, 0.329)
_D50_XYZ = np.array([0.9642, 1.0, 0.8249])
_PRIMARIES: dict[int, tuple[float, ...]] = {
    1: (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    12: (*_D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
# Parameters of ICC's parametric curves, by H.273 transfer function. PQ and HLG have none.
_BT709_CURVE = (1 / 0.45, 1 / 1.099, 0.099 / 1.099, 1 / 4.5, 0.081)
_CURVES: dict[int, tuple[float, ...]] = {
    **dict.fromkeys((1, 6, 14, 15), _BT709_CURVE),
    4: (2.2,),
    5: (2.8,),
    8: (1.0,),
    13: (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045),
}
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)


def stated_cicp(primaries: int, transfer: int) -> tuple[int, int] | None:
    """Code points from a format that always has them; None where they only say sRGB."""
    cicp = (
        1 if primaries == UNSPECIFIED else primaries,
        13 if transfer == UNSPECIFIED else transfer,
    )
    return None if cicp == SRGB_CICP else cicp


def restate_colour(metadata: Metadata, keeps: list[str], gray: bool) -> Metadata:
    """The same colour space in terms that a format which holds the fields `keeps` can state."""
    stated = [name for name in ("gamma", "chromaticities", "cicp") if getattr(metadata, name)]
    if set(stated) <= set(keeps):
        return metadata
    # PNG's order of precedence is cICP, then ICC, then gAMA with cHRM.
    if metadata.cicp or metadata.icc:
        metadata = replace(metadata, gamma=None, chromaticities=None)
        if not metadata.cicp or "cicp" in keeps:
            return metadata
        primaries, curve = _PRIMARIES.get(metadata.cicp[0]), _CURVES.get(metadata.cicp[1])
    else:
        primaries = metadata.chromaticities or _PRIMARIES[1]
        curve = (1 / metadata.gamma,) if metadata.gamma else _CURVES[13]
    if primaries is None or curve is None:
        return metadata
    plain = replace(metadata, gamma=None, chromaticities=None, cicp=None)
    is_srgb = np.allclose(primaries, _PRIMARIES[1], atol=1e-3) and (
        curve == _CURVES[13] or abs(curve[0] - 2.2) < 0.01
    )
    if is_srgb or metadata.icc:  # sRGB is what a file with no profile means
        return plain
    if "icc" not in keeps:
        return metadata
    try:
        with np.errstate(all="raise"):
            return replace(plain, icc=_matrix_profile(primaries, curve, gray))
    except (ArithmeticError, ValueError, struct.error):  # numbers that describe no colour space
        return metadata


def _fixed(values: Array | tuple[float, ...]) -> bytes:
    return b"".join(struct.pack(">i", round(value * 65536)) for value in np.ravel(values))


def _matrix_profile(primaries: tuple[float, ...], curve: tuple[float, ...], gray: bool) -> bytes:
    """A version 4 display profile."""
    x, y = np.reshape(primaries, (4, 2)).T
    xyz = np.stack([x, y, 1 - x - y])
    white = xyz[:, 0] / y[0]
    adapt = (
        np.linalg.inv(_BRADFORD) @ np.diag(_BRADFORD @ _D50_XYZ / (_BRADFORD @ white)) @ _BRADFORD
    )
    colourants = adapt @ (xyz[:, 1:] * np.linalg.solve(xyz[:, 1:], white))

    def words(text: str) -> bytes:
        coded = text.encode("utf-16-be")
        return b"mluc" + struct.pack(">4xII4sII", 1, 12, b"enUS", len(coded), 28) + coded

    tone = b"para" + struct.pack(">4xH2x", 0 if len(curve) == 1 else 3) + _fixed(curve)
    tags = {
        b"desc": words("Colour space of the source image"),
        b"cprt": words("No copyright"),
        b"wtpt": b"XYZ \0\0\0\0" + _fixed(_D50_XYZ),
        b"chad": b"sf32\0\0\0\0" + _fixed(adapt),
    }
    if gray:
        tags[b"kTRC"] = tone
    else:
        for letter, colourant in zip((b"r", b"g", b"b"), colourants.T, strict=True):
            tags[letter + b"XYZ"] = b"XYZ \0\0\0\0" + _fixed(colourant)
            tags[letter + b"TRC"] = tone
    table, body = struct.pack(">I", len(tags)), b""
    start = 132 + 12 * len(tags)
    for signature, data in tags.items():
        table += struct.pack(">4sII", signature, start + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    header = struct.pack(
        ">I4xI4s4s4s3H6x4s28x12s48x",
        *(start + len(body), 0x04300000, b"mntr", b"GRAY" if gray else b"RGB ", b"XYZ "),
        *(2000, 1, 1, b"acsp", _fixed(_D50_XYZ)),
    )
    return header + table + body
