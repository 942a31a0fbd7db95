"""What a model is: its inputs and their encoding, its layers and its output.

The description is plain data. It is stored as JSON in the weights file, and the engine and
`training/` both build their network from it.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from denoise.graph import IMAGE
from denoise.graph.encoding import CORNERS, NUMBERS, SIGMA
from denoise.graph.levels import LEAST_LEVEL, MOST_LEVEL

WIDE = 128  # a layer with at least this many inputs and outputs is stored in 8 bits


@dataclass(frozen=True)
class Input:
    """Adds (clip(value, least, most) - offset) * gain to features, from `feature` on.

    An image fills four features for each channel, one for each pixel of a 2x2 cell. The input named
    "image" is taken in levels, and any other with channels is a guide, taken as it is. "sigma" is
    the cell's mean noise in levels. The other inputs are numbers, which only `gain` applies to.
    """

    name: str
    feature: int
    channels: int = 0
    gain: float = 1.0
    offset: float = 0.0
    least: float = -1000.0
    most: float = 1000.0

    @property
    def features(self) -> range:
        return range(self.feature, self.feature + (CORNERS * self.channels or 1))


@dataclass(frozen=True)
class Layer:
    """A convolution without bias. It reads the layer before, and may add an earlier one's result.

    "down" is 2x2 with a stride of 2, and "up" is its transpose.
    """

    name: str
    kind: Literal["3x3", "1x1", "down", "up"]
    channels: int
    relu: bool = False
    add: str | None = None

    def shape(self, inputs: int) -> tuple[int, int, int, int]:
        """Of its weights, as PyTorch has them."""
        side = {"3x3": 3, "1x1": 1, "down": 2, "up": 2}[self.kind]
        sides = (inputs, self.channels) if self.kind == "up" else (self.channels, inputs)
        return *sides, side, side

    @property
    def output_axis(self) -> int:
        return int(self.kind == "up")


@dataclass(frozen=True)
class Output:
    """The last layer's features over `gain`: a correction to the levels, or levels - offset."""

    channels: int = 3
    residual: bool = True
    gain: float = 4.0
    offset: float = 0.0


@dataclass(frozen=True)
class Description:
    inputs: tuple[Input, ...]
    layers: tuple[Layer, ...]
    output: Output = Output()
    # "noise" stretches dim 8-bit images, and faint noise in a wide range, to what was trained on.
    # "exposure" is for renders: see graph/renders.py.
    scaling: Literal["range", "noise", "exposure"] = "range"

    def __post_init__(self) -> None:
        names = [each.name for each in self.inputs]
        if names.count(IMAGE) != 1 or self.image.channels not in (1, 3):
            raise ValueError(f"a model needs one input named {IMAGE!r}, of 1 or 3 channels")
        sampled: list[int] = []
        for each in self.inputs:
            if bool(each.channels) == (each.name in (SIGMA, *NUMBERS)) or each.feature < 0:
                raise ValueError(f"the input {each.name!r} is neither an image nor a known number")
            sampled += [] if each.name in NUMBERS else each.features
        if len(set(sampled)) < len(sampled):
            raise ValueError("two inputs fill the same feature")
        output = self.output
        if output.channels not in ((self.image.channels,) if output.residual else (1, 3)):
            raise ValueError(f"the output cannot have {output.channels} channels")
        if not self.layers or self.layers[-1].channels != CORNERS * output.channels:
            raise ValueError(f"the last layer must have {CORNERS * output.channels} channels")
        if not output.gain:
            raise ValueError("the output's gain must not be 0")
        if self.scaling not in ("range", "noise", "exposure"):
            raise ValueError("the scaling must be 'range', 'noise' or 'exposure'")
        self._check_layers()

    def _check_layers(self) -> None:
        results: dict[str, tuple[int, int]] = {}
        for layer, depth in zip(self.layers, self.depths, strict=True):
            if layer.name in results or depth < 0 or layer.kind not in ("3x3", "1x1", "down", "up"):
                raise ValueError(f"the layer {layer.name} has a used name or an impossible kind")
            if layer.add and results.get(layer.add) != (layer.channels, depth):
                raise ValueError(f"{layer.name} adds {layer.add}, which has not its shape")
            results[layer.name] = layer.channels, depth
        if self.depths[-1]:
            raise ValueError("the layers go down more often than up")

    @property
    def image(self) -> Input:
        return next(each for each in self.inputs if each.name == IMAGE)

    @property
    def guides(self) -> tuple[Input, ...]:
        return tuple(each for each in self.inputs if each.channels and each.name != IMAGE)

    @property
    def feature_count(self) -> int:
        return max(each.features.stop for each in self.inputs)

    @property
    def depths(self) -> list[int]:
        """How often each layer's result has been halved."""
        kinds = [layer.kind for layer in self.layers]
        return [
            kinds[: n + 1].count("down") - kinds[: n + 1].count("up") for n in range(len(kinds))
        ]

    @property
    def shapes(self) -> dict[str, tuple[int, int, int, int]]:
        """Each layer's weights' shape, by its name."""
        inputs = [self.feature_count, *(layer.channels for layer in self.layers)]
        return {layer.name: layer.shape(n) for layer, n in zip(self.layers, inputs, strict=False)}

    @property
    def fp8_layers(self) -> set[str]:
        """The names of those that mixed precision multiplies in 8 bits.

        The last residual block's rounding would reach the picture almost unfiltered, and a 1x1
        layer waits on memory whatever its arithmetic.
        """
        shapes, last_block = self.shapes, self.layers[-3:]
        return {
            layer.name
            for layer, depth in zip(self.layers, self.depths, strict=True)
            if layer.kind == "3x3"
            and not any(n % WIDE for n in shapes[layer.name][:2])
            and (depth or layer not in last_block)
        }

    @property
    def prunable_layers(self) -> set[str]:
        """Those that may have sparse weights: `fp8_layers`, and the first of a 64-wide block."""
        shapes = self.shapes
        narrow = (each.name for each in self.layers if each.relu and not each.add)
        return self.fp8_layers | {name for name in narrow if shapes[name] == (64, 64, 3, 3)}

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Description":
        parts = json.loads(text)
        parts["inputs"] = tuple(Input(**each) for each in parts["inputs"])
        parts["layers"] = tuple(Layer(**each) for each in parts["layers"])
        return cls(**parts | {"output": Output(**parts["output"])})


def unet(widths: Sequence[int], depths: Sequence[int], outputs: int = 12) -> tuple[Layer, ...]:
    """A residual U-Net with, on each level, this many channels and this many blocks each way."""
    if not widths or len(widths) != len(depths):
        raise ValueError("each level needs a width and a depth")
    layers = [Layer("head", "3x3", widths[0])]

    def add_blocks(stage: str, level: int) -> None:
        for block in range(depths[level]):
            first = Layer(f"{stage}.{level}.{block}.first", "3x3", widths[level], relu=True)
            name = f"{stage}.{level}.{block}.second"
            layers.extend([first, replace(first, name=name, relu=False, add=layers[-1].name)])

    skips = []
    for level in range(len(widths) - 1):
        add_blocks("encoder", level)
        skips.append(layers[-1].name)
        layers.append(Layer(f"down.{level}", "down", widths[level + 1]))
    add_blocks("encoder", len(widths) - 1)
    for level in reversed(range(len(widths) - 1)):
        layers.append(Layer(f"up.{level}", "up", widths[level], add=skips[level]))
        add_blocks("decoder", level)
    return (*layers, Layer("tail", "3x3", outputs))


# What every network in a file of format 1 takes.
FORMAT_1_INPUTS = (
    Input(IMAGE, 0, channels=3, gain=4.0, offset=0.5, least=LEAST_LEVEL, most=MOST_LEVEL),
    Input("one", 12),
    Input(SIGMA, 13, gain=8.0, least=0.0, most=1.0),
    Input("sigma_known", 14),
    Input("smoothing", 15),
)
