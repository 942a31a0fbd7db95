"""Runs a network on a card."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from denoise.backends.base import Launch, Runner
from denoise.backends.cuda.arena import plan_arena
from denoise.backends.cuda.arguments import FRAME, pack
from denoise.backends.cuda.convolution import Addresses, BoundLayer, choose_kernel, pack_weights
from denoise.backends.cuda.device import CudaDevice
from denoise.graph import Array
from denoise.graph.network import Convolution, Model, Network

KEPT_SIZES = 16
_arena_plan = lru_cache(maxsize=8)(plan_arena)


@dataclass
class BoundNetwork:
    """A model's layers at one size. Only the first and last depend on the picture."""

    layers: list[BoundLayer]
    runs: int = 0
    replay: Callable[[], None] | None = None

    def launch_middle(self) -> None:
        for layer in self.layers[1:-1]:
            layer.launch()


@dataclass
class _Resident:
    weights: list[Array]
    sizes: dict[tuple[int, int], BoundNetwork] = field(default_factory=dict)


class NetworkRunner(Runner):
    def __init__(self, device: CudaDevice) -> None:
        self._device = device
        self._models: WeakKeyDictionary[Model, _Resident] = WeakKeyDictionary()
        self._turns = device.new_turns()
        self._arena: Array | None = None
        self._colour_seen = device.constant(np.zeros(1, np.uint32))
        self._run = 0

    def prepare(self, operation: Network) -> None:
        with self._turns.take():
            self._resident(operation.model)

    def run(self, operation: Network, source: Array, target: Array) -> None:
        sigma_map = operation.sigma_map
        if sigma_map is not None:
            sigma_map = self._device.xp.asarray(sigma_map, order="C")
        with self._turns.take():
            network = self.bind(operation.model, *source.shape[:2])
            frame = self.frame(operation, source, target, sigma_map)
            # A size that comes twice is likely to come often, and then pays for its recording.
            network.runs += 1
            if network.runs == 2 and len(network.layers) > 2:
                network.replay = self._device.record(network.launch_middle)
            network.layers[0].launch(frame)
            (network.replay or network.launch_middle)()
            network.layers[-1].launch(frame)

    def frame(
        self, operation: Network, source: Array, target: Array, sigma_map: Array | None
    ) -> np.ndarray:
        address, levels = self._device.address, operation.levels
        self._run = self._run % 0xFFFFFFFF + 1
        height, width, channels = source.shape
        return pack(
            FRAME,
            source=address(source),
            target=address(target),
            sigma_map=0 if sigma_map is None else address(sigma_map),
            colour_seen=address(self._colour_seen),
            run=self._run,
            height=height,
            width=width,
            channels=channels,
            source_is_bytes=source.dtype == np.uint8,
            target_is_bytes=target.dtype == np.uint8,
            sigma_known=operation.sigma is not None,
            sigma=operation.sigma if isinstance(operation.sigma, float) else 0,
            blend=operation.blend,
            smoothing=operation.smoothing,
            **vars(levels),
        )

    def bind(self, model: Model, height: int, width: int) -> BoundNetwork:
        resident = self._resident(model)
        network = resident.sizes.pop((height, width), None) or self._lay_out(model, height, width)
        resident.sizes[height, width] = network
        if len(resident.sizes) > KEPT_SIZES:
            del resident.sizes[next(iter(resident.sizes))]
        return network

    def _resident(self, model: Model) -> _Resident:
        if model not in self._models:
            kernels = [choose_kernel(layer, self._device.card) for layer in model.layers]
            self._device.load(kernels)
            packed = [
                pack_weights(*pair).ravel() for pair in zip(model.layers, kernels, strict=True)
            ]
            weights = self._device.constant(np.concatenate(packed))
            starts = np.cumsum([0, *(part.nbytes for part in packed[:-1])])
            self._models[model] = _Resident([weights[int(start) :] for start in starts])
        return self._models[model]

    def _lay_out(self, model: Model, height: int, width: int) -> BoundNetwork:
        device, plan = self._device, _arena_plan(model)
        squares = plan.squares(height, width)
        if self._arena is None or self._arena.size < squares * plan.size:
            self._drop_arena()
            self._arena = device.reserve(squares * plan.size)
        base = device.address(self._arena)

        def place(layer: Convolution | None) -> int:
            return base + squares * plan.offsets[layer] if layer in plan.offsets else 0

        layers, previous = [], None
        for index, (layer, grid) in enumerate(
            zip(model.layers, model.grids(height, width), strict=True)
        ):
            weights = device.address(self._models[model].weights[index])
            addresses = Addresses(place(previous), weights, place(layer.residual), place(layer))
            layers.append(BoundLayer(device, layer, addresses, grid, backwards=index % 2 == 1))
            previous = layer
        return BoundNetwork(layers)

    def _drop_arena(self) -> None:
        self._arena = None
        for resident in self._models.values():
            resident.sizes.clear()

    def release(self) -> None:
        with self._turns.take():
            self._drop_arena()

    def workspace(self, operation: Network, height: int, width: int, channels: int) -> int:
        plan = _arena_plan(operation.model)
        sigma_map = 0 if operation.sigma_map is None else 4 * height * width
        return plan.squares(height, width) * plan.size + sigma_map

    def explain(self, operation: Network, height: int, width: int, channels: int) -> list[Launch]:
        model = operation.model
        return [
            Launch(
                layer.name,
                (rows * columns, layer.outputs, layer.inputs * layer.side**2),
                choose_kernel(layer, self._device.card).name,
                tensor_cores=True,
            )
            for layer, (rows, columns) in zip(model.layers, model.grids(height, width), strict=True)
        ]
