"""PNG's pixel data: filtered rows in a zlib stream."""

import os
import struct
import threading
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from denoise.io.formats import installed
from denoise.io.picture import Array

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GRAY, RGB, PALETTE, GRAY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GRAY: 1, RGB: 3, PALETTE: 1, GRAY_ALPHA: 2, RGBA: 4}

_STRIP_BYTES = 1 << 20
_MOST_THREADS = 8
_MOST_REPACKED = 256 << 20  # repacking takes two more copies of the picture
_UP_FILTER = 2
_ADLER_MODULUS = 65521
# Left, top and steps of the seven interlaced passes.
_ADAM7 = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)

_helpers = threading.Lock()

try:
    from isal import isal_zlib

    fast_zlib: Any = isal_zlib
except ImportError:
    fast_zlib = zlib


@dataclass(frozen=True)
class Header:
    width: int
    height: int
    bits: int
    colour: int
    interlaced: int = 0

    def pack(self) -> bytes:
        fields = self.width, self.height, self.bits, self.colour, self.interlaced
        return struct.pack(">IIBBxxB", *fields)


def chunk(kind: bytes, *parts: bytes | memoryview) -> bytes:
    return b"".join(_chunk_pieces(kind, *parts))


def _chunk_pieces(kind: bytes, *parts: bytes | memoryview) -> list[bytes | memoryview]:
    checksum = fast_zlib.crc32(kind)
    for part in parts:
        checksum = fast_zlib.crc32(part, checksum)
    return [struct.pack(">I", sum(map(len, parts))), kind, *parts, struct.pack(">I", checksum)]


def decompress(header: Header, parts: list[memoryview]) -> Array:
    """The samples as stored, (height, width, channels): palette indices, few bits unscaled."""
    is_plain = header.bits >= 8 and header.colour != PALETTE and not header.interlaced
    if is_plain and installed("imagecodecs"):
        return _with_libpng(header, parts)
    return _with_pillow(header, parts)


def _with_libpng(header: Header, parts: list[memoryview]) -> Array:
    from imagecodecs import png_decode

    # With no ancillary chunk left, libpng has nothing to convert or to print warnings about.
    start = SIGNATURE + chunk(b"IHDR", header.pack())
    stream = _uncompressed(header, parts)
    pixels: Array = png_decode(_joined([start, *_chunk_pieces(b"IDAT", *stream), chunk(b"IEND")]))
    return pixels.reshape(header.height, header.width, -1)


def _joined(parts: Sequence[bytes | memoryview]) -> Any:
    """NumPy copies without the GIL, which the other files of a batch are waiting for."""
    return np.concatenate([np.frombuffer(part, np.uint8) for part in parts])


def _uncompressed(header: Header, parts: list[memoryview]) -> list[memoryview]:
    """The same zlib stream in stored blocks: libdeflate inflates twice as fast as libpng does."""
    from imagecodecs import DeflateError, deflate_decode, deflate_encode

    size = _filtered_size(header)
    if size > _MOST_REPACKED:
        return parts
    stored: Any = np.empty(size + size // 512 + 64, np.uint8)
    try:
        rows = deflate_decode(_joined(parts), out=np.empty(size, np.uint8).data)
    except DeflateError:
        return parts  # libpng forgives some faults, and names the others
    return [memoryview(deflate_encode(rows, 0, out=stored))]


def _with_pillow(header: Header, parts: list[memoryview]) -> Array:
    from PIL import Image

    from denoise.io.codecs.pillow_images import to_array

    data = b"".join(parts)

    def unfilter(mode: str, packing: str) -> Array:
        size = header.width, header.height
        image = Image.frombytes(mode, size, data, "zip", packing, header.interlaced)
        pixels = to_array(image, mode)
        # Pillow leaves black what a stream that ends early does not reach.
        if header.interlaced or not pixels[-1].any():
            expected = _filtered_size(header)
            if len(fast_zlib.decompressobj().decompress(data, expected)) < expected:
                raise ValueError("the pixel data ends early")
        return pixels

    channels = CHANNELS[header.colour]
    if header.bits < 8:
        return unfilter("P", f"P;{header.bits}")
    if (pixel_bytes := channels * header.bits // 8) <= 4:
        mode = ("L", "LA", "RGB", "RGBA")[pixel_bytes - 1]
        pixels = unfilter(mode, mode)
        return pixels if header.bits == 8 else pixels.view(">u2").astype(np.uint16)
    # Pillow keeps only a sample's high byte; told the opposite byte order, it keeps the low one.
    mode = "RGBA"[:channels]
    wide = unfilter(mode, mode + ";16B").astype(np.uint16)
    wide <<= 8
    wide |= unfilter(mode, mode + ";16L")
    return wide


def _filtered_size(header: Header) -> int:
    size = 0
    for left, top, x_step, y_step in _ADAM7 if header.interlaced else [(0, 0, 1, 1)]:
        if columns := len(range(left, header.width, x_step)):
            row = 1 + (columns * CHANNELS[header.colour] * header.bits + 7) // 8
            size += row * len(range(top, header.height, y_step))
    return size


def compress(pixels: Array) -> Iterator[bytes]:
    """The pieces of one zlib stream, made on threads; the bytes do not depend on their number."""
    rows = max(1, _STRIP_BYTES // pixels[0].nbytes)
    checksum = 1
    for index, (data, adler, size) in enumerate(_strips(pixels, rows)):
        checksum = _join_adler(checksum, adler, size)
        yield data if index else b"\x78\x01" + data
    yield b"\x03\x00" + struct.pack(">I", checksum)  # an empty final block


def _strips(pixels: Array, rows: int) -> Iterator[tuple[bytes, int, int]]:
    # One picture at a time gets helpers: when more are being written, the cores are busy already.
    if len(pixels) > rows and _helpers.acquire(blocking=False):
        try:
            yield from _strips_on_threads(pixels, rows)
        finally:
            _helpers.release()
    else:
        yield from (_compress_strip(pixels, top, rows) for top in range(0, len(pixels), rows))


def _strips_on_threads(pixels: Array, rows: int) -> Iterator[tuple[bytes, int, int]]:
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[tuple[bytes, int, int]]] = deque()
        for top in range(0, len(pixels), rows):
            pending.append(pool.submit(_compress_strip, pixels, top, rows))
            if len(pending) > 2 * threads:  # a slow disk must not pile up strips
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _compress_strip(pixels: Array, top: int, rows: int) -> tuple[bytes, int, int]:
    """Deflate blocks that end on a byte, with the Adler-32 and the size of their input."""
    above = min(top, 1)
    samples = np.ascontiguousarray(pixels[top - above : top + rows], pixels.dtype.newbyteorder(">"))
    lines = samples.reshape(len(samples), -1).view(np.uint8)
    filtered = np.empty((len(lines) - above, 1 + lines.shape[1]), np.uint8)
    filtered[:, 0] = _UP_FILTER
    filtered[0, 1:] = lines[0]
    np.subtract(lines[1:], lines[:-1], out=filtered[1 - above :, 1:])
    # Searching for matches finds little in a photo and takes zlib most of its time.
    strategy = zlib.Z_RLE if fast_zlib is zlib else zlib.Z_DEFAULT_STRATEGY
    deflater = fast_zlib.compressobj(1, zlib.DEFLATED, -15, 8, strategy)
    data = deflater.compress(filtered) + deflater.flush(fast_zlib.Z_SYNC_FLUSH)
    return data, fast_zlib.adler32(filtered), filtered.size


def _join_adler(first: int, second: int, second_size: int) -> int:
    first_low = (first & 0xFFFF) - 1
    low = first_low + (second & 0xFFFF)
    high = (first >> 16) + (second >> 16) + second_size * first_low
    return (high % _ADLER_MODULUS) << 16 | low % _ADLER_MODULUS
