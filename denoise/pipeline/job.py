"""One image on its way through a back end, tile by tile."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import isclose

import numpy as np

from denoise.backends.base import Backend, DeviceFullError
from denoise.errors import DeviceError
from denoise.filters import Filter
from denoise.graph import Array, Graph, Operation, alignment_of, halo_of, round_up
from denoise.pipeline import conditioning
from denoise.pipeline.arrays import Channels, library_of
from denoise.pipeline.survey import FEW_COUNTS, Scene, Survey
from denoise.pipeline.tiling import Tile, plan_tiles
from denoise.pipeline.wrapping import wrap_tile

Progress = Callable[[int, int], None]


class Job:
    """The graphs for an image of one shape, type and range, and the tiles to run them on."""

    def __init__(
        self,
        filters: Sequence[Filter],
        survey: Survey,
        channels: Channels,
        source_type: np.dtype,
        target_type: np.dtype,
    ) -> None:
        self.filters, self.survey, self.channels = filters, survey, channels
        self.source_type = source_type.newbyteorder("=")
        self.target_type = target_type.newbyteorder("=")
        lowered = [_lower(filters, scene) for scene in survey]
        self.graphs = [graph for graph, _ in lowered]
        self._result_scenes = [scene for _, scene in lowered]
        self.wraps = any(operation.wraps for graph in self.graphs for operation in graph)
        self.restores = bool(filters) and all(step.restores for step in filters)
        self.non_finite = 0
        # Bytes with nothing hidden go into a graph as they are.
        self._direct = self.source_type == np.uint8 and channels.alpha is None

    @property
    def alignment(self) -> int:
        return max(map(alignment_of, self.graphs), default=1)

    @property
    def halo(self) -> int:
        reach = max(map(halo_of, self.graphs), default=0)
        if not self._direct:
            reach += conditioning.HALO + (conditioning.RESTORING_HALO if self.restores else 0)
        return round_up(reach, self.alignment)

    def memory(self, backend: Backend, height: int, width: int) -> int:
        """The most bytes that a tile of this size needs at once."""
        ends = len(self.channels.letters) * (self.source_type.itemsize + self.target_type.itemsize)
        inside = 0
        for graph, scene in zip(self.graphs, self.survey, strict=True):
            samples = height * width * scene.channels
            conditioned = 0 if self._direct else conditioning.BYTES_PER_SAMPLE * samples
            inside = max(
                inside, conditioned + backend.workspace(graph, height, width, scene.channels)
            )
        # The next tile is on its way while one is at work.
        return 2 * ends * height * width + inside

    def tiles(self, backend: Backend, shape: tuple[int, int], budget: int) -> list[Tile]:
        halo, alignment = self.halo, self.alignment
        strip = halo + alignment if self.wraps else 0

        def fits(height: int, width: int) -> bool:
            size = min(height + strip, shape[0]), min(width + strip, shape[1])
            return self.memory(backend, *size) <= budget

        tiles = plan_tiles(shape, halo, alignment, fits)
        if not tiles:
            raise DeviceError(
                f"{backend.name}: {budget / 2**20:.0f} MiB of memory is too little for one tile"
            )
        if self.wraps and len(tiles) > 1:
            return [wrap_tile(tile, shape, halo, alignment) for tile in tiles]
        return tiles

    def run(self, backend: Backend, image: Array, budget: int, progress: Progress | None) -> Array:
        """Filter an (H, W, C) array that is on the host, or on the back end's own device."""
        while True:
            tiles = self.tiles(backend, image.shape[:2], budget)
            self.non_finite = 0
            try:
                with backend.active():
                    return self._run_tiles(backend, image, tiles, progress)
            except DeviceFullError:
                # Another program holds the memory that the budget counted on.
                budget = max(self.memory(backend, *tile.shape) for tile in tiles) // 2
            backend.release()

    def _run_tiles(
        self, backend: Backend, image: Array, tiles: list[Tile], progress: Progress | None
    ) -> Array:
        total, done = image.shape[0] * image.shape[1], 0
        resident = library_of(image) == backend.xp.__name__ and image.dtype.isnative
        if resident and len(tiles) == 1:
            result = self._filter_tile(backend, tiles[0], image)
            if progress:
                progress(total, total)
            return result

        result = (backend.xp if resident else np).empty(image.shape, self.target_type)
        collect: Callable[[], None] | None = None
        for tile in tiles:
            work = partial(self._filter_tile, backend, tile)
            if resident:
                result[tile.write] = work(image[tile.read])
            else:
                submitted = backend.submit(image[tile.read], work, result[tile.write])
                if collect:
                    collect()
                collect = submitted
            done += tile.pixels
            if progress and done < total:
                progress(done, total)
        if collect:
            collect()
        if progress:
            progress(total, total)
        return result

    def _filter_tile(self, backend: Backend, tile: Tile, pixels: Array) -> Array:
        """The tile's result, without its halo."""
        alpha = self.channels.alpha
        transparent = None if alpha is None else pixels[..., alpha, None] == 0
        if self.channels.letters in ("L", "RGB"):
            return self._filter_group(backend, tile, pixels, None, 0)
        result = pixels[tile.keep].astype(self.target_type)
        for index, group in enumerate(self.channels.groups):
            values = pixels[..., group]
            result[..., group] = self._filter_group(backend, tile, values, transparent, index)
        return result

    def _filter_group(
        self,
        backend: Backend,
        tile: Tile,
        values: Array,
        transparent: Array | None,
        group: int,
    ) -> Array:
        xp, scene = backend.xp, self.survey[group]
        graph = [operation.cropped(*tile.read) for operation in self.graphs[group]]
        hidden = None
        if transparent is not None and transparent.any():
            hidden = xp.broadcast_to(transparent, values.shape)
        if values.dtype == np.uint8 and hidden is None:
            through = np.uint8 if self.target_type == np.uint8 else np.float32
            result = backend.run(graph, xp.ascontiguousarray(values), through)
            return result[tile.keep].astype(self.target_type, copy=False)

        if values.dtype.kind == "f" and (non_finite := ~xp.isfinite(values)).any():
            self.non_finite += int(non_finite[tile.keep].sum())
            hidden = non_finite if hidden is None else hidden | non_finite
        selections = [each for operation in graph if (each := operation.as_selection(scene.gain))]
        if len(selections) == len(graph):
            result, scene = _select(backend, selections, values, hidden, scene)
        else:
            working = conditioning.to_working_units(xp, values, scene)
            if self.restores and values.dtype != np.uint8:
                outliers = conditioning.find_outliers(xp, working, hidden, scene)
                if outliers.any():
                    hidden = outliers if hidden is None else hidden | outliers
            if hidden is not None:
                working = conditioning.fill_hidden(xp, working, hidden, scene)
            result, scene = backend.run(graph, working, np.float32), self._result_scenes[group]
            if self.restores and scene.few_values:
                conditioning.restore_means(xp, result, working)

        result = result[tile.keep]
        if self.restores and self.target_type.kind != "f" and scene.extent <= FEW_COUNTS:
            corner = tile.write[0].start, tile.write[1].start
            result = conditioning.dither(xp, result, corner)
        result = conditioning.from_working_units(xp, result, scene, self.target_type)
        if hidden is not None:
            result = xp.where(hidden[tile.keep], values[tile.keep].astype(result.dtype), result)
        return result


def _lower(filters: Sequence[Filter], scene: Scene) -> tuple[Graph, Scene]:
    """The filters' operations, and the scene that their result belongs to."""
    graph: list[Operation] = []
    for step in filters:
        for operation in step.lower(scene):
            graph.append(operation)
            if not isclose(operation.flat_gain, 1, rel_tol=1e-15):
                scene = _amplified(scene, operation.flat_gain)
    return graph, scene


def _amplified(scene: Scene, factor: float) -> Scene:
    """The offset never passes through a graph, so it must be multiplied here."""
    scene = replace(scene, offset=scene.offset * factor, middle=scene.middle * factor)
    # An edge detector's weights sum to about 0, which says nothing of its result's range.
    if factor < 1e-6:
        return scene
    limits = {name: value * factor for name, value in vars(scene.levels).items()}
    levels = replace(scene.levels, **limits | {"curved": scene.levels.curved})
    return replace(scene, levels=levels, extent=scene.extent * factor)


def _select(
    backend: Backend, graph: Graph, values: Array, hidden: Array | None, scene: Scene
) -> tuple[Array, Scene]:
    """Runs selections on the image's own numbers, which working units could round."""
    dtype = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
    values = values.astype(dtype, order="C", copy=False)
    scene = Scene(scene.shape, scene.channels, middle=scene.middle / scene.gain + scene.offset)
    if hidden is not None:
        with np.errstate(over="ignore"):
            values = conditioning.fill_hidden(backend.xp, values, hidden, scene)
    for operation in graph:
        values = backend.run([operation], values, dtype)
    return values, scene
