"""Remake the before-and-after pictures in docs/images from the samples.

python scripts/make_quality_pictures.py
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from denoise import denoise, read
from denoise.filters.neural import QUALITIES

ROOT = Path(__file__).resolve().parent.parent
GAP, CAPTION = 4, 16
CROPS = {
    "coffee": np.s_[60:236, 150:326],
    "cells": np.s_[90:266, 90:266],
    "stars": np.s_[90:266, 90:266],
}


def sample(name: str, kind: str) -> np.ndarray:
    return read(ROOT / "samples" / f"{name}_{kind}.png").pixels


def to_screen(pixels: np.ndarray, noisy: np.ndarray) -> Image.Image:
    """Deep pictures are stretched so that the noisy one's sky shows."""
    if pixels.dtype != np.uint8:
        low, high = np.quantile(noisy, (0.001, 0.99))
        pixels = (255 * ((pixels - low) / (high - low)).clip(0, 1)).astype(np.uint8)
    return Image.fromarray(pixels)


def save_sheet(name: str, captions: list[str], rows: list[list[Image.Image]]) -> None:
    width, height = (side + GAP for side in rows[0][0].size)
    sheet = Image.new(
        "RGB", (len(captions) * width - GAP, CAPTION + len(rows) * height - GAP), "white"
    )
    for column, caption in enumerate(captions):
        ImageDraw.Draw(sheet).text((column * width + 2, 2), caption, fill="black")
        for index, row in enumerate(rows):
            sheet.paste(row[column], (column * width, CAPTION + index * height))
    sheet.save(ROOT / "docs" / "images" / name, optimize=True)


def main() -> None:
    rows = []
    for name, crop in CROPS.items():
        noisy = sample(name, "noisy")
        versions = [
            noisy,
            *(denoise(noisy, quality) for quality in QUALITIES),
            sample(name, "clean"),
        ]
        rows.append([to_screen(version[crop], noisy[crop]) for version in versions])
    save_sheet("tiers.png", ["noisy", *QUALITIES, "clean"], rows)

    noisy = sample("coffee", "noisy")
    pair = [Image.fromarray(version[20:280]) for version in (noisy, denoise(noisy))]
    save_sheet("before_after.png", ["before", "after"], [pair])


if __name__ == "__main__":
    main()
