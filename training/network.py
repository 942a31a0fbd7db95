"""A model in PyTorch, built from the description that the engine reads too."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn

from denoise.models import weights
from denoise.models.description import FORMAT_1_INPUTS, WIDE, Description, Layer, unet
from training.encoding import decode, encode, encode_inputs, noise_floor
from training.rounding import quantise, with_fp8_samples

__all__ = ["Block", "Network", "UNet", "encode", "export", "load", "restore", "training_command"]

FORMAT_VERSION = weights.FORMAT_VERSION
TIERS = {
    "fast": ((32, 64, 128), (1, 1, 1)),
    "balanced": ((64, 128, 256), (2, 2, 2)),
    "best": ((128, 256, 256), (3, 3, 4)),
}
# These describe the tiers, for which the simulator makes its examples.
FEATURES = 16
SAMPLES = 12  # RGB of a 2x2 cell; the feature after them is 1 on every real cell
VALUE_GAIN = 4
SIGMA_GAIN = 8
ALIGNMENT = 8  # pixels to one position of the bottom level


class Network(nn.Module):
    """From (N, features, h, w) to the last layer's result. A dot in a layer's name nests it."""

    def __init__(self, description: Description) -> None:
        super().__init__()
        self.description = description
        self.gradient_hooks: dict[str, Callable[[Tensor], Tensor]] = {}  # by the layers' names
        self.fp8_share = 0.0  # see `Recipe`
        for layer in description.layers:
            *folders, name = layer.name.split(".")
            parent: nn.Module = self
            for folder in folders:
                if not hasattr(parent, folder):
                    parent.add_module(folder, nn.Module())
                parent = parent.get_submodule(folder)
            parent.add_module(name, self._convolution(layer))

    def _convolution(self, layer: Layer) -> nn.Module:
        first, second, side, _ = self.description.shapes[layer.name]
        if layer.kind == "up":
            return nn.ConvTranspose2d(first, second, 2, 2, bias=False)
        stride, padding = (2, 0) if layer.kind == "down" else (1, side // 2)
        convolution = nn.Conv2d(second, first, side, stride, padding, bias=False)
        # Each block, and the whole network, starts close to the identity.
        if layer.add or layer is self.description.layers[-1]:
            convolution.weight.data *= 0.1
        return convolution

    def weight_of(self, layer: Layer) -> Tensor:
        return self.get_parameter(f"{layer.name}.weight")

    def is_wide(self, layer: Layer) -> bool:
        return min(self.description.shapes[layer.name][:2]) >= WIDE

    def forward(self, features: Tensor) -> Tensor:
        x = features
        results: dict[str, Tensor] = {}
        added = {layer.add for layer in self.description.layers}
        rounded = self.description.fp8_layers if self.fp8_share and torch.is_grad_enabled() else ()
        for layer in self.description.layers:
            x = with_fp8_samples(x, self.fp8_share) if layer.name in rounded else x
            if spare := -layer.channels % 8:
                # cuDNN's tensor-core kernels want a multiple of 8 output channels.
                padded = F.pad(self.weight_of(layer), (0, 0, 0, 0, 0, 0, 0, spare))
                x = F.conv2d(x, padded, padding="same")[:, : layer.channels]
            else:
                x = self.get_submodule(layer.name)(x)
            x = x + results[layer.add] if layer.add else x
            x = x.relu_() if layer.relu else x
            if x.requires_grad and layer.name in self.gradient_hooks:
                x.register_hook(self.gradient_hooks[layer.name])
            if layer.name in added:
                results[layer.name] = x
        return x


class Block(nn.Module):
    """Two convolutions around a ReLU, added to their input; close to the identity at first."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in "12")
        self.second.weight.data *= 0.1

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x).relu_())


class UNet(Network):
    """A residual U-Net from RGB to RGB, whose layers can also be reached as `encoder[0][1]`."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__(Description(FORMAT_1_INPUTS, unet(widths, depths)))
        self.widths, self.depths = list(widths), list(depths)
        stages = [
            nn.Sequential(*(Block(width) for _ in range(depth)))
            for width, depth in [*zip(widths, depths, strict=True)] * 2
        ]
        self.encoder = nn.ModuleList(stages[: len(widths)])
        self.decoder = nn.ModuleList(stages[len(widths) : -1])
        for name in ("down", "up"):
            steps = [self.get_submodule(f"{name}.{level}") for level in range(len(widths) - 1)]
            self.add_module(name, nn.ModuleList(steps))


@torch.no_grad()
def restore(
    net: Network,
    noisy: Tensor,
    sigma: float | Tensor | None = None,
    strength: float = 1.0,
    *,
    guides: dict[str, Tensor] | None = None,
) -> Tensor:
    """Denoise (N, C, H, W) pictures of any size, in nominal 0..1.

    `sigma` is in the pictures' units: a number, or a tensor that broadcasts to (N, 1, H, W).
    A `strength` below 1 blends the result with the input.
    """
    description, (count, _, height, width) = net.description, noisy.shape
    level = noisy.new_ones(count, 1, height, width) * (0.0 if sigma is None else sigma)
    images = {"image": noisy, "sigma": level, **(guides or {})}
    numbers: dict[str, float | Tensor] = {"sigma_known": sigma is not None}
    numbers["smoothing"] = max(strength - 1, 0)
    if sigma is None and description.scaling == "noise":
        numbers["fine_noise"], numbers["coarse_noise"] = noise_floor(noisy).split(1, 1)
    to_cells = (0, width % 2, 0, height % 2)
    even = {name: F.pad(image, to_cells, mode="replicate") for name, image in images.items()}
    square = 2 << max(description.depths)
    padding = (0, -width % square // 2, 0, -height % square // 2)
    features = F.pad(encode_inputs(description.inputs, even, numbers), padding)
    output = net(features.to(next(net.parameters()).dtype, memory_format=torch.channels_last))
    return decode(description.output, output.to(noisy.dtype), noisy, min(strength, 1))


def export(net: Network, path: str | Path, command: str) -> None:
    """Write the weights with their description and the command that trained them.

    A wide layer takes 8 bits if training has rounded it so; all others take fp16.
    """
    stored = {}
    for layer in net.description.layers:
        exact = net.weight_of(layer).detach().to("cpu", torch.float16).contiguous()
        integers, scales = quantise(exact.float(), (layer.output_axis,))
        if net.is_wide(layer) and torch.equal(integers * scales, exact.float()):
            stored[f"{layer.name}.scale"] = scales.flatten().numpy()
            exact = integers.to(torch.int8)
        stored[f"{layer.name}.weight"] = exact.numpy()
    weights.write(path, net.description, stored, training_command=command)


def training_command(path: str | Path) -> str:
    with safe_open(path, "pt") as file:
        return str((file.metadata() or {}).get("training_command", ""))


def load(path: str | Path) -> Network:
    """Read exported weights into a float32 network on the CPU."""
    try:
        description, tensors, _ = weights.read(path)
    except KeyError as error:
        raise ValueError(f"{path}: not a weights file: it lacks {error}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    layers = description.layers
    widths = [layers[0].channels, *(layer.channels for layer in layers if layer.kind == "down")]
    blocks = [layer.name.split(".")[:2] for layer in layers if layer.relu]
    depths = [blocks.count(["encoder", str(level)]) for level in range(len(widths))]
    is_unet = description.feature_count == FEATURES and layers == unet(widths, depths)
    net = UNet(widths, depths) if is_unet else Network(description)
    net.description = description
    net.load_state_dict({f"{name}.weight": torch.tensor(each) for name, each in tensors.items()})
    return net


def load_on(path: str | Path, device: torch.device, dtype: torch.dtype) -> Network:
    """Exported weights, ready to run at full speed as a teacher."""
    net = load(path).to(device, dtype)
    for weight in net.parameters():
        weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    return net
