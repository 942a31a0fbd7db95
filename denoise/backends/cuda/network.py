"""Runs a network on a card."""

from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, ref

import numpy as np

from denoise.backends.base import Launch, Runner
from denoise.backends.cuda.arguments import FRAME
from denoise.backends.cuda.device import CudaDevice
from denoise.backends.cuda.plan import Plan
from denoise.backends.cuda.step import NO_FRAME, Addresses, Launcher
from denoise.backends.structs import pack
from denoise.graph import Array
from denoise.graph.network import Model, Network

KEPT_SIZES = 16
FEW_STEPS = 6  # these start sooner one by one, as no kernel overlaps a graph's first or last


@dataclass
class _Bound:
    """A model's steps at one size. Only the first and last depend on the picture."""

    steps: list[Launcher]
    runs: int = 0
    replay: Callable[[], None] | None = None

    def launch_middle(self) -> None:
        for launch in self.steps[1:-1]:
            launch(NO_FRAME)


@dataclass
class _Resident:
    plan: Plan
    weights: list[Array] = field(default_factory=list)  # a step's each, once loaded
    sizes: dict[tuple[int, int], _Bound] = field(default_factory=dict)  # last used last


class _Latest:
    """The last run's steps and FRAME: finding and packing them takes longer than a launch."""

    def __init__(self, kind: object, bound: _Bound, frame: np.ndarray) -> None:
        self.kind, self.bound, self.frame = kind, bound, frame
        self.source, self.target, self.sigma_map, self.run = (
            frame.view(FRAME)[name] for name in ("source", "target", "sigma_map", "run")
        )


def describe_frame(
    device: CudaDevice, network: Network, source: Array, target: Array, **addresses: int
) -> np.ndarray:
    height, width, channels = source.shape
    return pack(
        FRAME,
        source=device.address(source),
        target=device.address(target),
        height=height,
        width=width,
        channels=channels,
        source_is_bytes=source.dtype == np.uint8,
        target_is_bytes=target.dtype == np.uint8,
        inverse_span=1 / network.levels.span,
        sigma=network.sigma if isinstance(network.sigma, float) else 0,
        sigma_known=network.sigma is not None,
        keeps_flat=network.keeps_flat,
        blend=network.blend,
        smoothing=network.smoothing,
        **vars(network.levels),
        **addresses,
    )


class NetworkRunner(Runner):
    def __init__(self, device: CudaDevice) -> None:
        self._device = device
        self._models: WeakKeyDictionary[Model, _Resident] = WeakKeyDictionary()
        self._turns = device.new_turns()
        self._arena: Array | None = None
        self._findings = device.constant(np.zeros(2, np.uint32))
        self._run = 0
        self._latest: _Latest | None = None

    def prepare(self, operation: Network) -> None:
        with self._turns.take():
            self._load(operation.model)

    def compile(self, *models: Model) -> None:
        plans = [self._resident(model).plan for model in models]
        self._device.load(step.kernel for plan in plans for step in plan.steps)

    def run(self, operation: Network, source: Array, target: Array) -> None:
        device, sigma_map = self._device, operation.sigma_map
        if sigma_map is not None:
            sigma_map = device.xp.asarray(sigma_map, order="C")
        with self._turns.take():
            latest = self._recall(operation, source, target)
            bound, frame = latest.bound, latest.frame
            latest.run[0] = self._run = self._run % 0xFFFFFFFF + 1
            latest.source[0], latest.target[0] = device.address(source), device.address(target)
            if sigma_map is not None:
                latest.sigma_map[0] = device.address(sigma_map)
            # A size that comes twice is likely to come often, and then pays for its recording.
            bound.runs += 1
            if bound.runs == 2 and len(bound.steps) > FEW_STEPS:
                bound.replay = device.record(bound.launch_middle)
            bound.steps[0](frame)
            (bound.replay or bound.launch_middle)()
            bound.steps[-1](frame)

    def _recall(self, network: Network, source: Array, target: Array) -> _Latest:
        kind = ref(network), source.shape, source.dtype, target.dtype
        if self._latest is None or self._latest.kind != kind:
            bound = self._bind(network.model, *source.shape[:2])
            findings = self._device.address(self._findings)
            frame = describe_frame(self._device, network, source, target, findings=findings)
            self._latest = _Latest(kind, bound, frame)
        return self._latest

    def _resident(self, model: Model) -> _Resident:
        return self._models.get(model) or self._models.setdefault(
            model, _Resident(Plan(model, self._device.card))
        )

    def _load(self, model: Model) -> _Resident:
        resident = self._resident(model)
        if not resident.weights:
            self.compile(model)
            packed = [step.pack_weights() for step in resident.plan.steps]
            weights = self._device.constant(np.concatenate(packed))
            starts = np.cumsum([0, *(part.nbytes for part in packed[:-1])])
            resident.weights = [weights[int(start) :] for start in starts]
        return resident

    def _bind(self, model: Model, height: int, width: int) -> _Bound:
        sizes = self._load(model).sizes
        size = height, width
        sizes[size] = sizes.pop(size) if size in sizes else self._lay_out(model, *size)
        if len(sizes) > KEPT_SIZES:
            del sizes[next(iter(sizes))]
        return sizes[size]

    def _lay_out(self, model: Model, height: int, width: int) -> _Bound:
        device, resident = self._device, self._resident(model)
        needed = resident.plan.arena_bytes(height, width)
        if self._arena is None or self._arena.size < needed:
            self._drop_arena()
            self._arena = device.reserve(needed)
        places = resident.plan.addresses(device.address(self._arena), height, width)
        grids = dict(zip(model.layers, model.grids(height, width), strict=True))

        steps: list[Launcher] = []
        source = 0
        for step, weights in zip(resident.plan.steps, resident.weights, strict=True):
            output = places.get(step.layers[-1], 0)
            skip = places.get(step.layers[-2], 0) if len(step.layers) > 1 else 0
            addresses = Addresses(
                source, device.address(weights), places.get(step.residual, 0), output, skip
            )
            steps.append(step.bind(device, addresses, grids[step.layers[0]], len(steps) % 2 == 1))
            source = output
        return _Bound(steps)

    def _drop_arena(self) -> None:
        self._arena = self._latest = None
        for resident in list(self._models.values()):
            resident.sizes.clear()

    def release(self) -> None:
        with self._turns.take():
            self._drop_arena()

    def workspace(self, operation: Network, height: int, width: int, channels: int) -> int:
        sigma_map = 0 if operation.sigma_map is None else 4 * height * width
        return self._resident(operation.model).plan.arena_bytes(height, width) + sigma_map

    def explain(self, operation: Network, height: int, width: int, channels: int) -> list[Launch]:
        model = operation.model
        steps = self._resident(model).plan.steps
        kernels = {layer: step.kernel.name for step in steps for layer in step.layers}
        return [
            Launch(
                layer.name,
                (rows * columns, layer.outputs, layer.inputs * layer.side**2),
                kernels[layer],
                tensor_cores=True,
            )
            for layer, (rows, columns) in zip(model.layers, model.grids(height, width), strict=True)
        ]
