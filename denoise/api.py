"""The one-call interface."""

from functools import lru_cache
from typing import Any, Literal

from denoise.filters import Neural
from denoise.graph import Array
from denoise.pipeline import Pipeline


def denoise(
    image: Array,
    quality: str = "balanced",
    strength: float = 1.0,
    sigma: float | Array | None = None,
    channel_axis: int | Literal["auto"] | None = "auto",
    device: str = "auto",
    *,
    channels: str = "auto",
    dtype: Any = None,
    luma: float | None = None,
    chroma: float | None = None,
    nodata: float | None = None,
    wrap: str | None = None,
    time_axis: int | None = None,
    cfa: str | None = None,
    demosaic: bool = False,
    albedo: Array | None = None,
    normal: Array | None = None,
    content: str = "auto",
    precision: str = "fp16",
) -> Array:
    """Remove the noise from an image.

    Args:
        image: An (H, W) or (H, W, C) array of integers or floats in any range: NumPy, Dask, CuPy
            or another DLPack array. It is never changed.
        quality: "fast", "balanced" or "best".
        strength: From 0, the input, to 2. Below 1 keeps grain; above 1 smooths more.
        sigma: The noise's standard deviation in the image's units, as a number or an (H, W) map.
            Without it the network judges the noise itself.
        channel_axis: The axis of the channels, or None if there is none: a 3-D array is then a
            stack of gray planes.
        device: "auto", "cpu", "cuda", "cuda:N", "vulkan" or "vulkan:N".
        channels: A letter for each channel: RGB colour, L denoised alone, A alpha, - kept as it is.
            By default "L", "LA", "RGB" or "RGBA", and all L from five channels up.
        dtype: A floating type, to get an integer image's result unrounded, in the same units.
        luma: The strength for brightness alone; by default `strength`.
        chroma: The strength for colour alone; by default `strength`.
        nodata: The value of missing samples. They stay as they are and affect no others.
        wrap: "x", "y" or "xy" if the image continues at its opposite edges, as a panorama does.
        time_axis: The axis along which a 3-D or 4-D array holds the frames of a clip or the planes
            of a stack. Each is then denoised with the help of its neighbours.
        cfa: The image is a sensor's (H, W) mosaic with this pattern: "RGGB", "GRBG", "GBRG",
            "BGGR", or the 36 letters of X-Trans row by row.
        demosaic: Return a mosaic's three colours, as (H, W, 3).
        albedo: A render's (H, W, 3) albedo, from 0 to 1, which guides the network.
        normal: Its (H, W, 3) shading normals, from -1 to 1, in any fixed coordinates.
        content: "render" for a path tracer's image, or "photo". By default it is a render if a
            guide is given. A render's floats are linear light, and their alpha is denoised too.
        precision: "mixed" multiplies the wide layers in 8 bits, where the card has FP8.

    Returns:
        An array of the same kind, shape and dtype, on the same device.

    Examples:
        >>> import numpy as np
        >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64)).astype(np.uint8)
        >>> bool(denoise(noisy, device="cpu").std() < 2)
        True
    """
    keys = strength, sigma, luma, chroma
    plain = isinstance(quality, str) and isinstance(precision, str)
    plain = plain and all(isinstance(key, int | float | None) for key in keys)
    pipeline = (_cached_pipeline if plain else _pipeline)(quality, device, precision, *keys)
    return pipeline(
        image,
        channel_axis,
        channels=channels,
        dtype=dtype,
        nodata=nodata,
        wrap=wrap,
        time_axis=time_axis,
        cfa=cfa,
        demosaic=demosaic,
        albedo=albedo,
        normal=normal,
        content=content,
    )


def _pipeline(
    quality: str,
    device: str,
    precision: str,
    strength: float,
    sigma: float | Array | None,
    luma: float | None,
    chroma: float | None,
) -> Pipeline:
    step = Neural(quality, strength, sigma, luma=luma, chroma=chroma, precision=precision)
    return Pipeline([step], device=device)


_cached_pipeline = lru_cache(maxsize=16)(_pipeline)
