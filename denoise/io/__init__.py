"""Image files in and out, with nothing lost unannounced. See docs/formats.md."""

from denoise.io.atomic import FileError, atomic_writer
from denoise.io.formats import SUFFIXES
from denoise.io.picture import Picture
from denoise.io.reading import read
from denoise.io.writing import check_writable, encode, write

__all__ = [
    "SUFFIXES",
    "FileError",
    "Picture",
    "atomic_writer",
    "check_writable",
    "encode",
    "read",
    "write",
]
