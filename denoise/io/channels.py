"""Fitting a picture's channels to those that a format holds."""

import io
from dataclasses import replace

import numpy as np

from denoise.errors import InputError
from denoise.io.formats import Format, Request
from denoise.io.picture import Array, Picture
from denoise.io.samples import convert, full_scale


def fit_channels(picture: Picture, file_format: Format, request: Request) -> Picture:
    """The picture, already in the format's sample type, in one of the format's layouts."""
    layouts = file_format.layouts.split()
    if request.suffix == ".ppm":
        layouts = ["RGB"]
    if not layouts or picture.layout in layouts:
        return picture
    pixels = picture.pixels if picture.axes.endswith("S") else picture.pixels[..., None]
    layout, metadata = picture.layout if picture.layout != "-" else "L", picture.metadata

    colours = layout.rstrip("AP-")
    if colours not in ("L", "RGB", "CMYK"):
        raise InputError(
            f"{file_format.name} cannot hold {len(layout)} separate channels; use TIFF"
        )
    colour, alpha, kind = pixels[..., : len(colours)], None, ""
    for index, letter in enumerate(layout[len(colours) :], len(colours)):
        if letter in "AP" and alpha is None:
            alpha, kind = pixels[..., index : index + 1], letter
        else:
            request.lost.append("extra channels")

    wanted = next((each[-1] for each in layouts if each[-1] in "AP"), "")
    if alpha is not None and kind != wanted:
        colour = _change_alpha(colour, alpha, kind, wanted, paper=colours == "CMYK")
        if not wanted and alpha.min() < full_scale(alpha.dtype):
            request.changed.append(f"{file_format.name} cannot hold alpha: flattened onto white")
        elif wanted:
            change = "premultiplied by" if wanted == "P" else "divided by"
            request.changed.append(
                f"colours were {change} alpha, as {file_format.name} defines them"
            )
        alpha, kind = (alpha, wanted) if wanted else (None, "")

    if colours + kind not in layouts:
        if colours == "CMYK":
            colour = _inks_to_rgb(colour, metadata.icc)
            request.changed.append(f"{file_format.name} cannot hold CMYK: converted to sRGB")
        else:
            colour = colour.repeat(3, axis=-1)
            if metadata.icc:
                request.lost.append("the gray ICC profile")
        colours, metadata = "RGB", replace(metadata, icc=None)

    pixels = colour if alpha is None else np.concatenate([colour, alpha], axis=-1)
    axes = picture.axes.removesuffix("S") + "S"
    return replace(picture, pixels=pixels, axes=axes, layout=colours + kind, metadata=metadata)


def _change_alpha(colour: Array, alpha: Array, kind: str, wanted: str, paper: bool) -> Array:
    """Colours for alpha of the `wanted` kind, or flattened onto white if that is empty."""
    white = full_scale(colour.dtype)
    if alpha.min() == alpha.max() == white:
        return colour
    cover = alpha.astype(np.float32) / white
    values = colour.astype(np.result_type(colour, np.float32))
    if kind == "A":
        values *= cover
    if wanted == "A":
        np.divide(values, cover, out=values, where=cover > 0)
    elif not wanted and not paper:  # white paper is no ink
        values += (1 - cover) * white
    return convert(values, colour.dtype)[0]


def _inks_to_rgb(inks: Array, icc: bytes | None) -> Array:
    from PIL import Image, ImageCms

    white = full_scale(inks.dtype)
    if icc and icc[16:20] == b"CMYK":
        ink_bytes = convert(inks, np.uint8, 255 / white)[0]
        size = inks.shape[-2], inks.size // 4 // inks.shape[-2]
        image = Image.frombytes("CMYK", size, ink_bytes.tobytes())
        try:
            srgb = ImageCms.createProfile("sRGB")
            shown = ImageCms.profileToProfile(image, io.BytesIO(icc), srgb, outputMode="RGB")
        except ImageCms.PyCMSError as error:
            raise InputError(f"its CMYK profile cannot be used ({error}); write a TIFF") from None
        return convert(np.asarray(shown).reshape(*inks.shape[:-1], 3), inks.dtype, white / 255)[0]
    light = 1 - inks.astype(np.float32) / white
    return convert(light[..., :3] * light[..., 3:], inks.dtype, white)[0]
