"""The boxes of the ISO base media format, which AVIF, HEIC and JPEG XL share."""

import struct
from collections.abc import Iterator


def walk(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    position = 0
    while position + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, position)
        header = 16 if size == 1 else 8
        if size == 1:
            size = int.from_bytes(data[position + 8 : position + 16])
        size = size or len(data) - position
        if size < header or position + size > len(data):
            raise ValueError("it is cut short")
        yield kind, data[position + header : position + size]
        position += size


def box(kind: bytes, *parts: bytes) -> bytes:
    return b"".join([struct.pack(">I4s", 8 + sum(map(len, parts)), kind), *parts])


def exif_from(content: bytes) -> bytes:
    """EXIF is stored behind the offset of its TIFF header."""
    return content[4 + int.from_bytes(content[:4]) :]
