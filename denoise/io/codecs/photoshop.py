"""Photoshop's resource blocks, in which JPEG and PNG files carry IPTC."""

import struct

_IPTC = 0x0404
# Previews of the old pixels.
_THUMBNAILS = (0x0409, 0x040C)


def split(resources: bytes) -> tuple[bytes | None, bytes]:
    """The IPTC record, and the other blocks."""
    iptc, rest, position = None, b"", 0
    while resources[position : position + 4] == b"8BIM" and position + 12 <= len(resources):
        code, name_size = struct.unpack_from(">HB", resources, position + 4)
        start = position + 6 + (name_size + 2) // 2 * 2 + 4
        size = int.from_bytes(resources[start - 4 : start], "big")
        end = start + size + size % 2
        if code == _IPTC:
            iptc = resources[start : start + size]
        elif code not in _THUMBNAILS:
            rest += resources[position:end]
        position = end
    return iptc, rest


def join(iptc: bytes | None, rest: bytes) -> bytes:
    if not iptc:
        return rest
    return b"8BIM" + struct.pack(">H2xI", _IPTC, len(iptc)) + iptc + bytes(len(iptc) % 2) + rest
