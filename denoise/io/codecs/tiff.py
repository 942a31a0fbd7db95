"""TIFF, with ImageJ's and OME's conventions, through tifffile."""

from denoise.io.codecs.tiff_reading import decode
from denoise.io.codecs.tiff_writing import encode

__all__ = ["decode", "encode"]
