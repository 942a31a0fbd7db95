"""The descriptions of OME-TIFF and ImageJ files, changed only where the new file differs."""

import math
import re
from typing import Any

import numpy as np

from denoise.io.directories import Directory, Tag
from denoise.io.exif import X_RESOLUTION, Y_RESOLUTION

LABEL = "the OME metadata (axes, pixel size, channels)"
IMAGEJ_LABEL = "the ImageJ metadata (axes, pixel size, display)"

_PIXELS = re.compile(r"(<((?:\w+:)?)Pixels\b[^>]*>)(.*?)(</\2Pixels>)", re.DOTALL)
_TIFF_DATA = re.compile(r"<((?:\w+:)?TiffData)\b[^>]*?(?:/>|>.*?</\1>)", re.DOTALL)
_TYPES = {"float32": "float", "float64": "double", "bool": "bit"}
_UNITS = {"um": "µm", "micron": "µm", "microns": "µm", "\\u00B5m": "µm", "inch": "in"}


def spans_files(xml: str) -> bool:
    """Whether the description belongs to a set of files."""
    members = set(re.findall(r"<(?:\w+:)?UUID\b[^>]*>\s*([^<\s]+)", xml))
    return len(members) > 1 or re.search(r"<(\w+:)?BinaryOnly\b", xml) is not None


def declared_pixels(xml: str) -> int:
    """A lower bound: channels, which may be the samples of one pixel, are not counted."""
    openings = re.findall(r"<(?:\w+:)?Pixels\b[^>]*>", xml)
    sides = (re.findall(r"""\sSize[XYZT]=["'](\d+)""", opening) for opening in openings)
    return sum(math.prod(map(int, each)) for each in sides)


def image_count(xml: str) -> int:
    return len(_PIXELS.findall(xml))


def updated(xml: str, images: list[tuple[np.dtype[Any], int]]) -> str:
    """The XML for images of these sample types and page counts, stored one after another.

    The old plane list may name the old file, which would send readers back to the noisy pixels.
    """
    remaining, first_page = iter(images), 0

    def update(match: re.Match[str]) -> str:
        nonlocal first_page
        opening, prefix, body, closing = match.groups()
        dtype, pages = next(remaining)
        planes = iter([f'<{prefix}TiffData IFD="{first_page}" PlaneCount="{pages}"/>'])
        first_page += pages
        return retyped(opening, dtype) + _TIFF_DATA.sub(lambda _: next(planes, ""), body) + closing

    return _PIXELS.sub(update, xml)


def retyped(xml: str, dtype: np.dtype[Any]) -> str:
    name = _TYPES.get(dtype.name, dtype.name)

    def retype(match: re.Match[str]) -> str:
        opening = re.sub(r"""(\s(?:Pixel)?Type=["'])\w+""", rf"\g<1>{name}", match[0])
        if opening == match[0]:
            return opening
        return re.sub(r"""\sSignificantBits=["']\d+["']""", "", opening)

    return re.sub(r"<(?:\w+:)?Pixels\b[^>]*>", retype, xml)


def without_display_range(imagej: str) -> str:
    """For samples that were rescaled, of which the range and the calibration no longer hold."""
    return re.sub(r"^(min|max|cf|c\d|vunit)=.*\n?", "", imagej, flags=re.MULTILINE)


def sizes_from_imagej(imagej: str, tags: Directory) -> dict[str, Any]:
    """ImageJ's pixel size and frame interval, under OME's names."""
    fields = dict(re.findall(r"^(\w+)=(.*)$", imagej, re.MULTILINE))
    sizes: dict[str, Any] = {}
    unit = _UNITS.get(fields.get("unit", ""), fields.get("unit"))
    if unit in ("nm", "µm", "mm", "cm", "m", "in"):
        steps = {"Z": float(fields["spacing"])} if "spacing" in fields else {}
        for axis, code in ("X", X_RESOLUTION), ("Y", Y_RESOLUTION):
            if isinstance(tag := tags.get(code), Tag) and tag.numbers[0]:
                steps[axis] = tag.numbers[1] / tag.numbers[0]
        for axis, step in steps.items():
            sizes |= {f"PhysicalSize{axis}": abs(step), f"PhysicalSize{axis}Unit": unit}
    if "finterval" in fields and fields.get("tunit", "sec") in ("s", "sec"):
        sizes["TimeIncrement"] = float(fields["finterval"])
    return sizes
