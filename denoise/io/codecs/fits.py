"""FITS. Cards, tables and masks are carried byte for byte, which astropy's writer would not do."""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits

from denoise.errors import InputError
from denoise.io.formats import Request
from denoise.io.limits import Limit
from denoise.io.metadata import Metadata
from denoise.io.picture import Array, Picture
from denoise.io.samples import convert

_BLOCK, _CARD = 2880, 80
_TYPES = {8: "uint8", 16: "int16", 32: "int32", 64: "int64", -32: "float32", -64: "float64"}
_STORAGE = re.compile(r"(SIMPLE|XTENSION|BITPIX|NAXIS\d*|PCOUNT|GCOUNT|BSCALE|BZERO|BLANK) *=")
_CHECKSUM = re.compile(r"(CHECKSUM|DATASUM) *=")
# Images about the image: uncertainties, flags, weights and distortion tables.
_NOT_LIGHT = re.compile(
    r"(^|[^A-Z])(ERR(ORS?)?|DQ|MASK|BPM|FLAGS?|QUAL(ITY)?|I?VAR(IANCE)?|STAT|SIGMA|RMS|UNCERT\w*"
    r"|WHT|WEIGHTS?|CTX|CON|SAMP|TIME|AREA|SEG\w*|PSF|WAVE\w*|WCSDVARR|D2IMARR)($|[^A-Z])"
)
_CARDS, _OTHER_UNITS = "the FITS cards", "the FITS tables, masks and other extensions"


@dataclass
class _Unit:
    """A header and the place of its data."""

    cards: list[str]
    start: int
    data_start: int = 0
    end: int = 0

    def value(self, keyword: str, default: Any = None) -> Any:
        card = next((each for each in self.cards if each.startswith(f"{keyword:8}= ")), None)
        return default if card is None else fits.Card.fromstring(card).value

    def shape(self, prefix: str = "") -> tuple[int, ...]:
        axes = range(self.value(prefix + "NAXIS"), 0, -1)
        return tuple(self.value(f"{prefix}NAXIS{axis}") for axis in axes)

    def text(self, keyword: str) -> str | None:
        """A card's value as written, for names, which programs do not always quote."""
        found = (re.match(rf"{keyword:8}= *'?([^'/]*)", card) for card in self.cards)
        return next((match[1].strip() for match in found if match), None)

    @property
    def prefix(self) -> str:
        """A tile-compressed image is a table, with the image's own keywords behind a Z."""
        return "Z" if self.value("ZIMAGE") else ""

    @property
    def is_image(self) -> bool:
        shape = self.shape(self.prefix)
        is_array = self.prefix or self.value("XTENSION", "IMAGE") == "IMAGE"
        return bool(is_array) and len(shape) >= 2 and min(shape) > 0


def decode(stream: BinaryIO, limit: Limit) -> Picture:
    units = list(_units(stream))
    images = [unit for unit in units if unit.is_image]
    if not images:
        raise InputError("it holds no image, only headers, tables or spectra")
    images = [
        u for u in images if not _NOT_LIGHT.search((u.text("EXTNAME") or "").upper())
    ] or images
    limit.admit(
        sum(math.prod(unit.shape(unit.prefix)) for unit in images),
        max(abs(unit.value(unit.prefix + "BITPIX")) // 8 for unit in images),
    )

    pictures: list[Picture] = []
    carried: list[bytes] = []
    for unit in units:
        if unit in images:
            pictures.append(_picture(stream, unit))
            pictures[-1].metadata.coding["before"], carried = carried, []
        else:
            stream.seek(unit.start)
            carried.append(stream.read(unit.end - unit.start))
    first, *others = pictures
    pictures[-1].metadata.coding["after"] = carried
    if len(units) > len(images):
        first.metadata.native[_OTHER_UNITS] = True
    return replace(first, others=others)


def _units(stream: BinaryIO) -> Iterator[_Unit]:
    size, position = stream.seek(0, io.SEEK_END), 0
    while position < size:
        stream.seek(position)
        start = stream.read(8)
        if position and not b"XTENSION".startswith(start):
            return  # padding, or records of a program's own
        stream.seek(position)
        unit = _Unit([], position)
        while (card := stream.read(_CARD).decode("latin-1")).rstrip(" \0") != "END":
            if len(card) < _CARD:
                raise ValueError("it is cut short")
            unit.cards.append(card)
        unit.data_start = _padded(stream.tell())
        shape = unit.shape()[:-1] if unit.value("GROUPS") else unit.shape()
        values = unit.value("GCOUNT", 1) * (unit.value("PCOUNT", 0) + math.prod(shape or (0,)))
        unit.end = unit.data_start + values * abs(unit.value("BITPIX")) // 8
        if not unit.data_start <= unit.end <= size:
            raise ValueError("it is cut short")
        yield unit
        position = _padded(unit.end)


def _padded(size: int) -> int:
    return size + -size % _BLOCK


def _picture(stream: BinaryIO, unit: _Unit) -> Picture:
    if unit.prefix:
        stream.seek(unit.start)
        table = stream.read(unit.end - unit.start)
        empty = fits.PrimaryHDU().header.tostring().encode()
        whole = io.BytesIO(empty + table + bytes(-len(table) % _BLOCK))
        with fits.open(whole, do_not_scale_image_data=True) as file:
            stored, text = (
                np.array(file[1].data),
                file[1].header.tostring(endcard=False, padding=False),
            )
        unit = _Unit(re.findall(".{80}", text), unit.start)
    else:
        stream.seek(unit.data_start)
        dtype = np.dtype(_TYPES[unit.value("BITPIX")]).newbyteorder(">")
        stored = np.frombuffer(stream.read(unit.end - unit.data_start), dtype).reshape(unit.shape())

    metadata = Metadata(mosaic=bool(unit.text("BAYERPAT")) and stored.ndim == 2)
    pixels = _physical(stored.astype(stored.dtype.newbyteorder("=")), unit, metadata)
    cards = [card for card in unit.cards if not _STORAGE.match(card) and not _CHECKSUM.match(card)]
    if any(map(_CHECKSUM.match, unit.cards)):
        metadata.unread.append("the checksums of the old pixels")
    metadata.coding["cards"] = [card for card in unit.cards if not _CHECKSUM.match(card)]
    if any(card.strip() and not card.startswith("EXTEND ") for card in cards):
        metadata.native[_CARDS] = cards
    if pixels.ndim > 2 and pixels.shape[-3] == 3 and unit.text("CTYPE3") == "RGB":
        pixels = np.ascontiguousarray(np.moveaxis(pixels, -3, -1))
        return Picture(pixels, "YXS".rjust(pixels.ndim, "Q"), "RGB", metadata)
    return Picture(pixels, "YX".rjust(pixels.ndim, "Q"), "L", metadata)


def _physical(stored: Array, unit: _Unit, metadata: Metadata) -> Array:
    """The values that the stored ones stand for; blanks become NaN."""
    scale, zero = unit.value("BSCALE", 1), unit.value("BZERO", 0)
    blank = unit.value("BLANK") if stored.dtype.kind == "i" or stored.dtype == np.uint8 else None
    has_blanks = blank is not None and bool(np.any(stored == blank))
    if scale == 1 and not has_blanks:
        metadata.coding["blank"] = blank
        if zero == 0:
            return stored
        if stored.dtype.kind != "f" and zero == _sign_offset(stored.dtype):
            return _other_sign(stored)
    metadata.coding |= {"scaling": (stored.dtype, scale, zero), "blank": blank}
    pixels = stored.astype(np.float64) * scale + zero
    if has_blanks:
        pixels[stored == blank] = np.nan
    is_exact = stored.itemsize <= 2 and abs(zero) < abs(scale) * 2**20
    return pixels.astype(np.float32) if is_exact else pixels


def _sign_offset(stored: np.dtype[Any]) -> int:
    """The BZERO by which FITS holds signed bytes and unsigned wider integers."""
    return -128 if stored == np.uint8 else 1 << 8 * stored.itemsize - 1


def _other_sign(values: Array) -> Array:
    size = values.itemsize
    flipped: Array = values.view(f"u{size}") ^ np.array(1 << 8 * size - 1, f"u{size}")
    return flipped.view(f"i{size}") if values.dtype.kind == "u" else flipped


def encode(stream: BinaryIO, picture: Picture, request: Request) -> None:
    images = picture, *picture.others
    has_extensions = len(images) > 1 or _OTHER_UNITS in picture.metadata.native
    for image in images:
        before = image.metadata.coding.get("before", [])
        for unit in before:
            _write_padded(stream, unit)
        stored, scaling = _stored(image)
        is_primary = image is picture and not before
        cards = _cards(image, stored, scaling, is_primary, has_extensions)
        header = "".join([*cards, "END"]).encode("latin-1")
        stream.write(header.ljust(_padded(len(header))))
        stream.write(np.ascontiguousarray(stored, stored.dtype.newbyteorder(">")).data)
        stream.write(bytes(-stored.nbytes % _BLOCK))
        for unit in image.metadata.coding.get("after", []):
            _write_padded(stream, unit)


def _write_padded(stream: BinaryIO, unit: bytes) -> None:
    filler = b" " if unit.startswith(b"XTENSION= 'TABLE") else b"\0"
    stream.write(unit.ljust(_padded(len(unit)), filler))


def _stored(picture: Picture) -> tuple[Array, dict[str, Any]]:
    """The values to store, and the keywords that say what they stand for."""
    pixels, coding = picture.pixels, picture.metadata.coding
    if picture.axes.endswith("S"):
        pixels = np.moveaxis(pixels, -1, -3) if picture.layout == "RGB" else pixels[..., 0]
    is_converted = "scale" in coding
    blank = (
        None
        if is_converted or (pixels.dtype.kind == "f" and "scaling" not in coding)
        else coding.get("blank")
    )
    keywords = {} if blank is None else {"BLANK": blank}
    if "scaling" in coding and not is_converted:
        dtype, scale, zero = coding["scaling"]
        stored = convert((pixels.astype(np.float64) - zero) / scale, dtype)[0]
        keywords = {"BSCALE": scale, "BZERO": zero} | keywords
    elif pixels.dtype.name not in _TYPES.values():
        stored = _other_sign(pixels)
        keywords = {"BSCALE": 1, "BZERO": _sign_offset(stored.dtype)} | keywords
    else:
        stored = pixels
    if blank is not None:  # a measured value must not come to read as missing
        beside = blank + 1 if blank < np.iinfo(stored.dtype).max else blank - 1
        stored = np.where(
            np.isnan(pixels), blank, np.where(stored == blank, beside, stored)
        ).astype(stored.dtype)
    return stored, keywords


def _cards(
    picture: Picture, stored: Array, scaling: dict[str, Any], is_primary: bool, has_extensions: bool
) -> list[str]:
    metadata = picture.metadata
    kept, old = metadata.native.get(_CARDS, []), _Unit(metadata.coding.get("cards", []), 0)
    keywords: dict[str, Any] = {"SIMPLE": True} if is_primary else {"XTENSION": "IMAGE"}
    keywords["BITPIX"] = next(bits for bits, name in _TYPES.items() if name == stored.dtype.name)
    keywords["NAXIS"] = stored.ndim
    keywords |= {f"NAXIS{axis}": side for axis, side in enumerate(stored.shape[::-1], 1)}
    if not is_primary:
        keywords |= {"PCOUNT": 0, "GCOUNT": 1}
    elif (has_extensions or old.text("EXTEND") == "T") and _Unit(kept, 0).text("EXTEND") is None:
        keywords["EXTEND"] = True
    if picture.layout == "RGB" and _Unit(kept, 0).text("CTYPE3") is None:
        keywords["CTYPE3"] = "RGB"
    cards = []
    for keyword, value in (keywords | scaling).items():
        is_same = old.text(keyword) == "T" if value is True else old.value(keyword) == value
        if is_same:  # with its comment, and all its digits
            cards.append(next(card for card in old.cards if card.startswith(f"{keyword:8}=")))
        else:
            cards.append(fits.Card(keyword, value).image)
    return old.cards if sorted(old.cards) == sorted(cards + kept) else cards + kept
