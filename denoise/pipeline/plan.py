"""The graphs for one kind of image, and the programs and tiles that run them on a back end."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from denoise import statistics
from denoise.arrays import Channels, parse_channels
from denoise.backends.base import Backend
from denoise.compiler import compile_graph, workspace
from denoise.compiler.explain import explain
from denoise.errors import DeviceError, InputError
from denoise.filters import Filter
from denoise.graph import IMAGE, UINT8, Graph, Layout, Tile, alignment_of, halo_of, round_up
from denoise.graph.measurements import Measure
from denoise.graph.normalisation import ALPHA, ORIGINAL
from denoise.graph.program import Program
from denoise.graph.renders import Expose
from denoise.graph.values import Guide
from denoise.pipeline.lowering import lower, settings_in
from denoise.pipeline.tiling import MOST_PIXELS, plan_tiles
from denoise.pipeline.wrapping import wrap_tile
from denoise.statistics import ImageStatistics, Statistics

CACHED_PLANS = 32


@dataclass(frozen=True)
class Tiling:
    tiles: list[Tile]
    size: int  # the bytes that the largest takes


class Group:
    """Channels that are filtered together, such as the colour."""

    def __init__(
        self, members: slice, found: ImageStatistics, graph: Graph, source: np.dtype
    ) -> None:
        self.members, self.statistics, self.graph = members, found, graph
        self._layout = Layout(found.channels, source)
        self._programs: dict[tuple[Backend, bool], Program] = {}

    @cached_property
    def measure(self) -> Measure:
        uses = settings_in(self.graph)
        how = self.statistics.measure(any(each.stretches or each.uses_floor for each in uses))
        exposes = any(isinstance(each, Expose) for each in self.graph)
        return replace(how, with_key=True) if exposes else how

    def program(self, backend: Backend, transparent: bool) -> Program:
        if (backend, transparent) not in self._programs:
            images = {IMAGE: self._layout, ORIGINAL: self._layout}
            images |= {ALPHA: Layout(1, self._layout.dtype)} if transparent else {}
            self._programs[backend, transparent] = compile_graph(self.graph, images, backend)
        return self._programs[backend, transparent]


class Plan:
    """It suits images of one shape, type and range, on several threads at once."""

    def __init__(
        self,
        filters: Sequence[Filter],
        found: Statistics,
        channels: Channels,
        source_type: np.dtype,
        target_type: np.dtype,
        periodic: tuple[bool, bool] = (False, False),
    ) -> None:
        self.filters, self.channels, self.periodic = filters, channels, periodic
        self._statistics = found
        self.source_type, self.target_type = types = [
            each.newbyteorder("=") for each in (source_type, target_type)
        ]
        groups = (
            Group(members, each, lower(filters, each, *types), self.source_type)
            for members, each in zip(channels.groups, found, strict=True)
        )
        self.groups = [group for group in groups if group.graph]
        self.is_one_group = channels.letters in ("L", "RGB")
        self._operations = [each for group in self.groups for each in group.graph]
        self.guides = {each.name: each for each in self._operations if isinstance(each, Guide)}
        self._tilings: dict[tuple[Backend, int | None], Tiling] = {}

    @cached_property
    def alignment(self) -> int:
        return alignment_of(self._operations)

    @cached_property
    def halo(self) -> int:
        unmasked = self.source_type == UINT8 and self.channels.alpha is None
        graphs = (
            group.graph[1:] if unmasked and group.statistics.nodata is None else group.graph
            for group in self.groups
        )
        return round_up(max(map(halo_of, graphs), default=0), self.alignment)

    def programs(self, backend: Backend) -> list[Program]:
        return [group.program(backend, self.channels.alpha is not None) for group in self.groups]

    def result_channels(self, backend: Backend) -> int:
        """A model may make three channels of one."""
        for group, program in zip(self.groups, self.programs(backend), strict=True):
            if (made := program.result.channels) != group.statistics.channels:
                if not self.is_one_group:
                    raise InputError("this model changes the channels, so it takes L or RGB alone")
                return made
        return len(self.channels.letters)

    def memory(self, backend: Backend, shape: tuple[int, int], is_whole: bool = False) -> int:
        """The most bytes that a tile of this shape needs at once."""
        inside = max((workspace(each, *shape) for each in self.programs(backend)), default=0)
        # Channels that are taken apart are held twice, and so is the next tile on its way.
        copies = (not self.is_one_group) + (not is_whole)
        pixel = len(self.channels.letters) * (self.source_type.itemsize + self.target_type.itemsize)
        return inside + copies * pixel * shape[0] * shape[1]

    def tiling(self, backend: Backend, shape: tuple[int, int], budget: int | None) -> Tiling:
        """With no budget, the back end chooses one."""
        if (backend, budget) not in self._tilings:
            size = self.memory(backend, shape, is_whole=True)
            fits = size <= (budget or max(backend.memory_budget, backend.whole_budget))
            if fits and shape[0] * shape[1] <= MOST_PIXELS and not any(self.periodic):
                tiles = [Tile.whole(*shape)]
            else:
                tiles = self._cut(backend, shape, budget or backend.memory_budget)
                size = max(self.memory(backend, each) for each in {tile.shape for tile in tiles})
            self._tilings[backend, budget] = Tiling(tiles, size)
        return self._tilings[backend, budget]

    def _cut(self, backend: Backend, shape: tuple[int, int], budget: int) -> list[Tile]:
        halo, alignment = self.halo, self.alignment
        wraps = any(operation.wraps for operation in self._operations)

        def fits(*sides: int) -> bool:
            height, width = (
                side + 2 * halo if repeats else min(side + wraps * (halo + alignment), length)
                for side, length, repeats in zip(sides, shape, self.periodic, strict=True)
            )
            return self.memory(backend, (height, width)) <= budget

        tiles = plan_tiles(shape, halo, alignment, fits)
        if not tiles:
            raise DeviceError(
                f"{backend.name}: {budget / 2**20:.0f} MiB of memory is too little for one tile"
            )
        if wraps or any(self.periodic):
            return [wrap_tile(tile, shape, halo, alignment, self.periodic, wraps) for tile in tiles]
        return tiles

    def explain(self, backend: Backend, shape: tuple[int, int], budget: int | None) -> str:
        tiling = self.tiling(backend, shape, budget)
        height, width = max(
            (tile.shape for tile in tiling.tiles), key=lambda size: size[0] * size[1]
        )
        overlap = f", overlapping by {self.halo}" if len(tiling.tiles) > 1 else ""
        lines = [
            f"device: {backend.description}",
            f"image: {shape[1]}x{shape[0]}, {self.channels.letters}, {self.source_type}",
            f"tiles: {len(tiling.tiles)} of up to {width}x{height}{overlap}",
            f"memory: about {tiling.size / 2**20:,.0f} MiB",
        ]
        # Groups with as many channels have the same program.
        for channels, each in {each.channels: each for each in self._statistics}.items():
            for step in self.filters:
                subject = "colour" if channels == 3 else "each single channel"
                words = re.sub("(?<=[a-z])(?=[A-Z])", " ", type(step).__name__).lower()
                lines += ["", f"{words}, on {subject}:"]
                if graph := lower([step], each, self.source_type, self.target_type):
                    program = Group(slice(channels), each, graph, self.source_type).program(
                        backend, False
                    )
                    lines += explain(program, height, width)
                else:
                    lines.append("  changes nothing")
        return "\n".join(lines)


# The cache is not in a pipeline, which must pickle alike before and after use.
@lru_cache(maxsize=CACHED_PLANS)
def plan_without_range(
    filters: tuple[Filter, ...],
    shape: tuple[int, int],
    letters: str,
    target_type: np.dtype,
    nodata: float | None,
    periodic: tuple[bool, bool],
    few_values: tuple[bool, ...],
    source_type: np.dtype = UINT8,
) -> Plan:
    """A plan that needs no range, as for bytes, depends on little else, so it serves many calls."""
    channels = parse_channels(letters, len(letters))
    found = statistics.of_bytes(shape, channels, nodata, few_values)
    return Plan(filters, found, channels, source_type, target_type, periodic)
