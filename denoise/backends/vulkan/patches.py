"""Runs DCT shrinkage and non-local means on a card."""

from math import prod

import numpy as np

from denoise.backends.base import Launch, count_tiles
from denoise.backends.constants import Constants
from denoise.backends.vulkan.commands import ALIGNMENT, Command, Dispatch, Image, Place, Upload
from denoise.backends.vulkan.device import VulkanDevice
from denoise.backends.vulkan.filtering import (
    SCALAR_FLOPS,
    FilterRunner,
    filter_arguments,
    pack_with_images,
)
from denoise.backends.vulkan.shaders import Shader
from denoise.graph import round_up
from denoise.graph.convolution import band
from denoise.graph.patches import (
    DCT_BASIS,
    DCT_NOISE_POWERS,
    DCT_SIDE,
    DCT_SIGMA,
    DCT_THRESHOLDS,
    POOL_SIDE,
    DctShrinkage,
    NonLocalMeans,
)

FIND_COLOUR = Shader.of("find_colour", 256, THREAD_PIXELS=16)
FINDING = filter_arguments(coloured=np.uint64)

# kernels/vulkan/dct.comp has the same numbers.
DCT_SUBGROUPS, DCT_TILE_COLUMNS = 8, 56
DCT_TILE_ROWS = 128
DCT_SAMPLE_FLOPS = 20_000
SHRINKAGE = filter_arguments(
    transform=np.uint64,
    levels=np.uint64,
    pilot=np.uint64,
    coloured=np.uint64,
    middle=np.float32,
    scale=np.float32,
    clipped_sigma=np.float32,
)

NLM_GRIDS = ((2, 4), (2, 2), (1, 2), (1, 1))  # of subgroups; the first whose box fits is taken
NLM_SCRATCH_BYTES = 16 * 3 * 16
NLM_SQUARE_FLOPS = SCALAR_FLOPS * 16 * 16 * 32  # for one offset
LIKENESS = filter_arguments(
    bands=np.uint64,
    coloured=np.uint64,
    first_gain=np.float32,
    other_gain=np.float32,
    allowance=np.float32,
)


class _PatchRunner(FilterRunner):
    """Its workspace starts with a flag that says whether the picture has colour."""

    def __init__(self, device: VulkanDevice) -> None:
        super().__init__(device)
        self._tables = Constants(device.constant)

    def _find_colour(self, source: Image, flag: Place) -> list[Command]:
        height, width, channels = source.shape
        clear = Upload(np.zeros(1, np.uint32), flag)
        if channels == 1:
            return [clear]
        blocks = -(-height * width // (FIND_COLOUR["THREADS"] * FIND_COLOUR["THREAD_PIXELS"]))
        arguments = pack_with_images(FINDING, source, source, coloured=flag.address)
        flops = SCALAR_FLOPS * prod(source.shape)
        return [clear, Dispatch("find_colour", FIND_COLOUR, blocks, arguments, flops)]

    def workspace(self, operation: object, height: int, width: int, channels: int) -> int:
        return ALIGNMENT


def _dct_transform() -> np.ndarray:
    """For each of 8 shifts, the transform of the 8 values that start there in a row of 16."""
    return band(DCT_BASIS, DCT_SIDE, 16).swapaxes(0, 1).astype(np.float16)


def _dct_levels(wiener: bool) -> np.ndarray:
    levels = DCT_NOISE_POWERS * DCT_SIGMA**2 if wiener else DCT_THRESHOLDS * DCT_SIGMA
    return np.tile(levels, (1, 2, 2)).astype(np.float32)


class DctRunner(_PatchRunner):
    def _shader(self, wiener: bool, precise: bool) -> Shader:
        constants = {"WIENER": wiener, "PRECISE": precise, "TILE_ROWS": DCT_TILE_ROWS}
        return Shader.on_matrices("dct", self._device.card, DCT_SUBGROUPS, **constants)

    def shaders(self, operation: DctShrinkage) -> list[Shader]:
        return [FIND_COLOUR, self._shader(False, False), self._shader(True, False)]

    def commands(
        self, operation: DctShrinkage, source: Image, target: Image, workspace: Place
    ) -> list[Command]:
        pilot = Image(workspace + ALIGNMENT, source.shape, np.dtype(np.float32))
        blocks = count_tiles(source.shape[0], source.shape[1], DCT_TILE_ROWS, DCT_TILE_COLUMNS)

        def shrink(wiener: bool) -> Dispatch:
            arguments = pack_with_images(
                SHRINKAGE,
                source,
                target if wiener else pilot,
                transform=self._tables.get("transform", _dct_transform).address,
                levels=self._tables.get(("levels", wiener), lambda: _dct_levels(wiener)).address,
                pilot=pilot.place.address,
                coloured=workspace.address,
                middle=operation.middle,
                scale=DCT_SIGMA / operation.sigma,
                clipped_sigma=operation.clipped_sigma,
            )
            shader = self._shader(wiener, precise=source.dtype != np.uint8)
            return Dispatch("dct", shader, blocks, arguments, DCT_SAMPLE_FLOPS * prod(source.shape))

        return [*self._find_colour(source, workspace), shrink(False), shrink(True)]

    def workspace(self, operation: object, height: int, width: int, channels: int) -> int:
        return ALIGNMENT + 4 * height * width * channels

    def explain(
        self, operation: DctShrinkage, height: int, width: int, channels: int
    ) -> list[Launch]:
        gemm = (height * width * channels * DCT_SIDE, DCT_SIDE, 16)
        return [
            self._product("threshold", gemm, "dct, 2 times in one dispatch"),
            self._product("Wiener", gemm, "dct, 3 times in one dispatch"),
        ]


def _nlm_bands(operation: NonLocalMeans) -> np.ndarray:
    windows = operation.taper, np.ones(POOL_SIDE)
    return np.array([band(each, 16, 32)[:, len(each) // 2 :][:, :16] for each in windows], "f2")


def _nlm_blocks(shader: Shader, height: int, width: int) -> int:
    kept = 16 - 2 * shader["MARGIN"]
    tile = kept * shader["SUBGROUPS_DOWN"], kept * shader["SUBGROUPS_ACROSS"]
    return count_tiles(height, width, *tile)


def _nlm_products(shader: Shader, height: int, width: int) -> int:
    """One for each square and each offset."""
    squares = _nlm_blocks(shader, height, width) * shader["THREADS"] // shader["LANES"]
    return squares * shader["SEARCH"] ** 2


class NonLocalMeansRunner(_PatchRunner):
    def _shader(self, operation: NonLocalMeans, planes: int) -> Shader:
        card, kept = self._device.card, 16 - 2 * operation.margin
        for down, across in NLM_GRIDS:
            rows, columns = (count * kept + 2 * operation.halo for count in (down, across))
            pitch = round_up(columns - 2, 4) + 2
            box_bytes = round_up(4 * planes * rows * pitch, 16)
            if box_bytes + down * across * NLM_SCRATCH_BYTES <= card.shared_bytes:
                break
        return Shader.on_matrices(
            "non_local_means",
            card,
            down * across,
            SEARCH=operation.search,
            MARGIN=operation.margin,
            SUBGROUPS_DOWN=down,
            SUBGROUPS_ACROSS=across,
            BOX_PITCH=pitch,
            PLANES=planes,
        )

    def shaders(self, operation: NonLocalMeans) -> list[Shader]:
        return [FIND_COLOUR, self._shader(operation, 1), self._shader(operation, 3)]

    def commands(
        self, operation: NonLocalMeans, source: Image, target: Image, workspace: Place
    ) -> list[Command]:
        (height, width, channels), work = source.shape, self._find_colour(source, workspace)
        # Only the card knows whether three channels are equal, so it gets both builds.
        for planes in sorted({1, channels}):
            shader, likeness = self._shader(operation, planes), operation.likeness(planes)
            arguments = pack_with_images(
                LIKENESS,
                source,
                target,
                bands=self._tables.get(operation.patch, lambda: _nlm_bands(operation)).address,
                coloured=workspace.address,
                first_gain=likeness.gains[0],
                other_gain=likeness.gains[-1],
                allowance=likeness.allowance,
            )
            flops = NLM_SQUARE_FLOPS * _nlm_products(shader, height, width)
            blocks = _nlm_blocks(shader, height, width)
            work.append(Dispatch(shader.name, shader, blocks, arguments, flops))
        return work

    def explain(
        self, operation: NonLocalMeans, height: int, width: int, channels: int
    ) -> list[Launch]:
        gemm = (16, 16 * _nlm_products(self._shader(operation, channels), height, width), 16)
        return [self._product("patch sums", gemm, "non_local_means, 4 times in one dispatch")]
