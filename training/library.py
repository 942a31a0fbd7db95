"""The clean pictures, cut into square pages and held on the training device."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from training import drawings
from training.drawings import PAGE, Page

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp")
_TICKETS = 16  # the most textured pages are drawn this many times as often as flat ones


@dataclass(frozen=True)
class Library:
    """Pages, and for each kind a table of page numbers to draw from uniformly."""

    pages: Tensor  # (count, PAGE, PAGE, 3) uint8
    photos: Tensor
    graphics: Tensor
    specimens: Tensor


def find_pictures(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    if not paths:
        raise ValueError(f"{folder}: no pictures ({', '.join(SUFFIXES)})")
    return paths


def read_rgb(path: Path) -> NDArray[np.uint8]:
    try:
        with Image.open(path) as picture:
            if picture.mode.startswith("I;16"):  # Pillow's conversion would clip, not scale
                return np.dstack([(np.asarray(picture) >> 8).astype(np.uint8)] * 3)
            if picture.mode in ("I", "F"):
                raise ValueError(f"{path}: only 8-bit and 16-bit pictures can be trained on")
            return np.array(picture.convert("RGB"))
    except OSError as error:
        raise ValueError(f"{path}: {error}") from error


def _pages_of(path: Path) -> list[Page]:
    pixels = read_rgb(path)
    shortfall = [(0, max(0, PAGE - side)) for side in pixels.shape[:2]]
    pixels = np.pad(pixels, [*shortfall, (0, 0)], mode="symmetric")
    tops, lefts = (
        np.linspace(0, side - PAGE, math.ceil(side / PAGE), dtype=int) for side in pixels.shape[:2]
    )
    return [pixels[top : top + PAGE, left : left + PAGE] for top in tops for left in lefts]


def _tickets(page: Page) -> int:
    texture = np.abs(np.diff(page[::16, :, 1].astype(np.int16))).mean()
    return min(_TICKETS, 1 + round(1.5 * texture))


def load_library(folders: Sequence[Path], device: torch.device, drawn: int = 32) -> Library:
    """Read every picture under `folders`, and draw `drawn` pages of each synthetic kind."""
    paths = [path for folder in folders for path in find_pictures(folder)]
    with ThreadPoolExecutor() as threads:
        context = threads.submit(lambda: torch.zeros(1, device=device))  # starts CUDA meanwhile
        photos = [page for pages in threads.map(_pages_of, paths) for page in pages]
        kinds = (drawings.screenshot, drawings.dead_leaves, drawings.specimen)
        everything = photos + [draw(seed) for draw in kinds for seed in range(drawn)]
        context.result()
    pages = torch.empty(len(everything), PAGE, PAGE, 3, dtype=torch.uint8, device=device)
    for start in range(0, len(everything), 32):
        pages[start : start + 32] = torch.from_numpy(np.stack(everything[start : start + 32]))
    lottery = np.repeat(np.arange(len(photos)), [_tickets(page) for page in photos])
    synthetic = torch.arange(len(photos), len(everything), device=device)
    return Library(
        pages, torch.from_numpy(lottery).to(device), synthetic[:-drawn], synthetic[-drawn:]
    )
