"""Runs `ProtectHighlights` on a card."""

from collections.abc import Sequence

from denoise.backends.base import Runner, count_tiles
from denoise.backends.cuda.compiler import Kernel
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.filtering import FilterRunner
from denoise.backends.structs import declared, pack
from denoise.graph import Array, Layout, Operation
from denoise.graph.highlights import BLOCK, MOST_MAGNIFICATION, OUTLYING, ProtectHighlights

THREADS = 128
KERNELS = {
    count: Kernel.of(
        "protect_highlights", threads=THREADS, THREADS=THREADS, BLOCK=BLOCK, CHANNELS=count
    )
    for count in (1, 3)
}
CURVE = declared("protect_highlights.cu", "Curve")


class HighlightsRunner(FilterRunner):
    @staticmethod
    def kernels(operation: ProtectHighlights) -> list[Kernel]:
        return list(KERNELS.values())

    def __call__(
        self, operation: ProtectHighlights, inputs: Sequence[Array], _: Layout
    ) -> Sequence[Array]:
        """Changes the network's result in place, since nothing else reads it."""
        result, before = inputs
        (height, width, channels), levels = result.shape, operation.levels
        curve = pack(
            CURVE,
            low=levels.low,
            inverse_span=1 / levels.span,
            most_magnification=MOST_MAGNIFICATION,
            inverse_outlying=1 / (OUTLYING * levels.span),
        )
        blocks = count_tiles(height, width, BLOCK, THREADS)
        self._launch(KERNELS[channels], blocks, result, result, before, curve)
        return (result,)


def runners(device: CudaDevice) -> dict[type[Operation], Runner]:
    return {ProtectHighlights: HighlightsRunner(device)}
