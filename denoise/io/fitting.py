"""Fitting a picture to a format: its planes, its orientation and its metadata."""

from dataclasses import replace
from typing import Any

import numpy as np

from denoise.errors import InputError
from denoise.io import exif
from denoise.io.channels import fit_channels
from denoise.io.formats import Format, Request
from denoise.io.metadata import LABELS, Metadata
from denoise.io.picture import Picture, plane_size
from denoise.io.profiles import restate_colour
from denoise.io.samples import fit_samples


def check_shape(picture: Picture, format: Format) -> None:
    """Refuse a picture of which the format would lose planes."""
    planes = int(np.prod(picture.pixels.shape[: picture.axes.rindex("Y")]))
    is_animation = len(picture.metadata.durations or ()) == planes
    if planes > 1 and not (format.stacks or (format.animations and is_animation)):
        what, choices = ("frames", "PNG, WebP or TIFF") if is_animation else ("planes", "TIFF")
        raise InputError(f"{format.name} cannot hold the image's {planes} {what}; use {choices}")
    if picture.others and not format.several_images:
        count = len(picture.others) + 1
        raise InputError(f"{format.name} cannot hold the file's {count} images; use TIFF")
    if max(plane_size(picture)) > format.max_side:
        raise InputError(f"{format.name} cannot hold a side over {format.max_side:,} pixels")


def fit(picture: Picture, format: Format, request: Request) -> Picture:
    """A picture that the format's encoder can write as it is. Losses are noted in `request`."""
    check_shape(picture, format)
    fitted = []
    for image in picture, *picture.others:
        image = fit_samples(replace(image, others=[]), format, request)
        image = fit_channels(image, format, request)
        if format.upright:
            image = _upright(image)
        fitted.append(replace(image, metadata=_fit_metadata(image, format, request)))
    return replace(fitted[0], others=fitted[1:])


def _upright(picture: Picture) -> Picture:
    metadata = picture.metadata
    orientation = exif.orientation(metadata.exif)
    if orientation == 1 or metadata.exif is None:
        return picture
    rows = picture.axes.rindex("Y")
    pixels, dpi = picture.pixels, metadata.dpi
    if orientation >= 5:
        pixels, dpi = pixels.swapaxes(rows, rows + 1), dpi and (dpi[1], dpi[0])
    if orientation in (2, 3, 6, 7):
        pixels = np.flip(pixels, rows + 1)
    if orientation in (3, 4, 7, 8):
        pixels = np.flip(pixels, rows)
    metadata = replace(
        metadata,
        exif=exif.with_orientation(metadata.exif, 1),
        xmp=metadata.xmp and exif.upright_xmp(metadata.xmp),
        dpi=dpi,
    )
    return replace(picture, pixels=np.ascontiguousarray(pixels), metadata=metadata)


def _fit_metadata(picture: Picture, format: Format, request: Request) -> Metadata:
    keeps = format.keeps.split()
    metadata = restate_colour(picture.metadata, keeps, gray=picture.layout[0] == "L")
    if metadata.dpi and "dpi" not in keeps and "exif" in keeps:
        if (with_dpi := exif.with_dpi(metadata.exif, metadata.dpi)) is not None:
            metadata = replace(metadata, exif=with_dpi, dpi=None)
    dropped: dict[str, Any] = {}
    for name, label in LABELS.items():
        if getattr(metadata, name) and name not in keeps:
            request.lost.append(label)
            dropped[name] = [] if name == "text" else None
    if metadata.durations and not format.animations:
        request.lost.append("the frame timings")
    if metadata.format != format.name:
        request.lost.extend(metadata.native)
        dropped |= {"native": {}, "coding": {"lossy": metadata.coding.get("lossy", False)}}
    request.lost.extend(metadata.unread)
    return replace(metadata, **dropped)
