"""The network in PyTorch, its input encoding and its weights file: the back ends' reference."""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

FORMAT_VERSION = "1"
TIERS = {
    "fast": ((32, 64, 128), (1, 1, 1)),
    "balanced": ((64, 128, 256), (2, 2, 2)),
    "best": ((128, 256, 256), (3, 3, 4)),
}
FEATURES = 16
SAMPLES = 12  # RGB of a 2x2 cell; the feature after them is 1 on every real cell
VALUE_GAIN = 4
SIGMA_GAIN = 8
ALIGNMENT = 8  # pixels to one position of the bottom level


def _convolution(inputs: int, outputs: int, gain: float = 1.0) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    layer.weight.data *= gain
    return layer


class Block(nn.Module):
    """Two convolutions around a ReLU, added to their input; close to the identity at first."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _convolution(width, width)
        self.second = _convolution(width, width, gain=0.1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x).relu_())


class UNet(nn.Module):
    """A bias-free residual U-Net from (N, 16, h, w) features to (N, 12, h, w) corrections."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.widths, self.depths = list(widths), list(depths)
        levels = list(zip(widths, depths, strict=True))

        def stages(shapes: list[tuple[int, int]]) -> nn.ModuleList:
            return nn.ModuleList(
                nn.Sequential(*(Block(width) for _ in range(depth))) for width, depth in shapes
            )

        self.head = _convolution(FEATURES, widths[0])
        self.encoder = stages(levels)
        self.down = nn.ModuleList(
            nn.Conv2d(fine, coarse, 2, 2, bias=False) for fine, coarse in pairwise(widths)
        )
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(coarse, fine, 2, 2, bias=False) for fine, coarse in pairwise(widths)
        )
        self.decoder = stages(levels[:-1])
        self.tail = _convolution(widths[0], SAMPLES, gain=0.1)

    def forward(self, features: Tensor) -> Tensor:
        x = self.encoder[0](self.head(features))
        skips = []
        for level, down in enumerate(self.down):
            skips.append(x)
            x = self.encoder[level + 1](down(x))
        for level in reversed(range(len(skips))):
            x = self.decoder[level](self.up[level](x) + skips[level])
        # cuDNN's tensor-core kernels want a multiple of 8 output channels.
        tail = F.pad(self.tail.weight, (0, 0, 0, 0, 0, 0, 0, -SAMPLES % 8))
        return F.conv2d(x, tail, padding=1)[:, :SAMPLES]


def encode(noisy: Tensor, sigma: Tensor, told: Tensor, extra_strength: Tensor) -> Tensor:
    """Features of (N, 3, H, W) pictures with even sides.

    `sigma` is (N, 1, H, W) and counts where `told` is 1; the last two are (N, 1, 1, 1).
    """
    level = F.avg_pool2d(sigma, 2) * told * SIGMA_GAIN
    one = torch.ones_like(level)
    samples = F.pixel_unshuffle((noisy - 0.5) * VALUE_GAIN, 2)
    return torch.cat([samples, one, level, one * told, one * extra_strength], 1)


@torch.no_grad()
def restore(
    net: UNet, noisy: Tensor, sigma: float | Tensor | None = None, strength: float = 1.0
) -> Tensor:
    """Denoise (N, 3, H, W) pictures of any size, in nominal 0..1.

    `sigma` is in the pictures' units: a number, or a tensor that broadcasts to (N, 1, H, W).
    A `strength` below 1 blends the result with the input.
    """
    count, _, height, width = noisy.shape
    one = noisy.new_ones(count, 1, 1, 1)
    level = noisy.new_ones(count, 1, height, width) * (0.0 if sigma is None else sigma)
    to_cells = (0, width % 2, 0, height % 2)
    features = encode(
        F.pad(noisy, to_cells, mode="replicate"),
        F.pad(level, to_cells, mode="replicate"),
        told=one * (sigma is not None),
        extra_strength=one * max(strength - 1, 0),
    )
    features = F.pad(features, (0, -width % ALIGNMENT // 2, 0, -height % ALIGNMENT // 2))
    output = net(features.to(net.head.weight.dtype, memory_format=torch.channels_last))
    correction = F.pixel_shuffle(output.to(noisy.dtype), 2)[..., :height, :width] / VALUE_GAIN
    return noisy + correction * min(strength, 1)


def export(net: UNet, path: str | Path, command: str) -> None:
    """Write fp16 weights with their architecture and the command that trained them."""
    tensors = {
        name: weight.to("cpu", torch.float16, copy=True).contiguous()
        for name, weight in net.state_dict().items()
    }
    metadata = {
        "format_version": FORMAT_VERSION,
        "architecture": json.dumps({"widths": net.widths, "depths": net.depths}),
        "training_command": command,
    }
    save_file(tensors, path, metadata)


def training_command(path: str | Path) -> str:
    with safe_open(path, "pt") as file:
        return str((file.metadata() or {}).get("training_command", ""))


def load(path: str | Path) -> UNet:
    """Read exported weights into a float32 network on the CPU."""
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if (version := metadata.get("format_version")) != FORMAT_VERSION:
            raise ValueError(f"{path}: weights format {version}, expected {FORMAT_VERSION}")
        net = UNet(**json.loads(metadata["architecture"]))
        net.load_state_dict({name: file.get_tensor(name) for name in net.state_dict()})
    return net
