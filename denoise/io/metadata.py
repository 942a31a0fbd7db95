"""All that a file holds beside its pixels."""

from dataclasses import dataclass, field
from typing import Any

_INCH = 0.0254

# Fields that cross from one format to another, and what a warning calls each.
LABELS = {
    "icc": "the ICC profile",
    "exif": "EXIF",
    "xmp": "XMP",
    "iptc": "IPTC",
    "dpi": "the resolution (DPI)",
    "text": "text comments",
    "gamma": "the gamma (gAMA)",
    "chromaticities": "the chromaticities (cHRM)",
    "cicp": "the colour code points (cICP)",
}


@dataclass
class Metadata:
    """What `read` found and `write` puts back."""

    icc: bytes | None = None
    exif: bytes | None = None  # starts at the TIFF header, with no "Exif\0\0"
    xmp: bytes | None = None
    iptc: bytes | None = None
    dpi: tuple[float, float] | None = None
    text: list[tuple[str, str]] = field(default_factory=list)
    gamma: float | None = None  # the encoding exponent, such as 1 / 2.2
    chromaticities: tuple[float, ...] | None = None  # x and y of white, red, green, blue
    cicp: tuple[int, int] | None = None  # H.273 primaries and transfer function
    durations: list[float] | None = None  # milliseconds a frame
    plays: int = 0  # 0 repeats for ever
    white: int | None = None  # full scale, where it is under the sample type's maximum
    mosaic: bool = False  # a 2x2 colour filter array

    format: str | None = None
    # What only `format` can hold, keyed by what a warning calls it.
    native: dict[str, Any] = field(default_factory=dict)
    # How the file was coded. Another format codes it otherwise, which loses nothing.
    coding: dict[str, Any] = field(default_factory=dict)
    # What the file held that no writer can put back.
    unread: list[str] = field(default_factory=list)


def from_per_metre(x: int, y: int) -> tuple[float, float] | None:
    """DPI from pixels a metre. 300 DPI is stored as 11811, and should come back as 300."""

    def per_inch(value: int) -> float:
        whole = round(value * _INCH)
        return whole if round(whole / _INCH) == value else value * _INCH

    return (per_inch(x), per_inch(y)) if x and y else None


def to_per_metre(dpi: tuple[float, float]) -> list[int]:
    return [min(round(each / _INCH), 2**31 - 1) for each in dpi]
