"""Remake `docs/images/filters.png`: each kind of noise under each classical filter."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from denoise import Pipeline, read
from denoise.metrics import psnr

ROOT = Path(__file__).resolve().parent.parent
SIDE, GAP, CAPTION = 128, 4, 16
CROP = np.s_[110 : 110 + SIDE, 190 : 190 + SIDE]
STEPS = ("median:threshold=40", "gaussian:sigma=1", "wiener:size=5", "nlm", "dct")


def main() -> None:
    clean = read(ROOT / "samples/coffee_clean.png").pixels
    rng = np.random.default_rng(0)
    grainy = np.rint(rng.normal(clean, 25)).clip(0, 255).astype(np.uint8)
    speckled = np.rint(rng.normal(clean, 2)).clip(0, 255).astype(np.uint8)
    speckled[rng.random(clean.shape) < 0.01] = 255
    rows = {"sigma 25": grainy, "hot pixels": speckled}

    size = ((len(STEPS) + 1) * (SIDE + GAP) - GAP, len(rows) * (SIDE + CAPTION))
    sheet = Image.new("RGB", size, "white")
    for row, (noise, noisy) in enumerate(rows.items()):
        results = {step.partition(":")[0]: Pipeline([step], "cpu")(noisy) for step in STEPS}
        for column, (name, result) in enumerate(({noise: noisy} | results).items()):
            left, top = column * (SIDE + GAP), row * (SIDE + CAPTION)
            sheet.paste(Image.fromarray(result[CROP]), (left, top))
            caption = f"{name}: {psnr(clean, result):.1f} dB"
            ImageDraw.Draw(sheet).text((left + 2, top + SIDE + 1), caption, "black")
    sheet.save(ROOT / "docs/images/filters.png", optimize=True)


if __name__ == "__main__":
    main()
