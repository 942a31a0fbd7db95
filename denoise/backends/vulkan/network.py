"""Runs a network on a card, a shader for each operation."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from denoise.backends.base import NetworkRunner
from denoise.backends.encoding import encoding_fields, feature_fields
from denoise.backends.structs import declared, pack
from denoise.backends.vulkan.commands import Command, Dispatch, Image, Place, Upload, aligned
from denoise.backends.vulkan.convolution import LayerKernel
from denoise.backends.vulkan.device import VulkanDevice
from denoise.backends.vulkan.filtering import SCALAR_FLOPS
from denoise.backends.vulkan.runner import VulkanRunner
from denoise.backends.vulkan.shaders import Shader
from denoise.graph import IMAGE, UINT8
from denoise.graph.encoding import CELL, FEATURES
from denoise.graph.network import SLICE
from denoise.graph.program import Fusion, Network

ARGUMENTS, ENCODING, FEATURE = (
    declared("vulkan/encoding.glsl", name) for name in ("Arguments", "Encoding", "Feature")
)
ENCODE, DECODE = Shader.of("encode", 128), Shader.of("decode", 128)
DECODED_ROWS = 4  # by each thread of decode.comp
FIRST_FEATURE = aligned(ENCODING.itemsize)


class VulkanNetworks(VulkanRunner, NetworkRunner):
    """Its workspace holds the Encoding, the table of features and the arena, in that order."""

    def __init__(self, device: VulkanDevice) -> None:
        super().__init__(device)
        self.on_tensor_cores = device.card.is_gpu and device.card.uses_matrices
        self._weights: WeakKeyDictionary[Network, list[Place]] = WeakKeyDictionary()

    def fuse(self, fusion: Fusion) -> LayerKernel | Shader | None:
        if len(fusion.operations) > 1:
            return None
        if fusion.layers:
            return LayerKernel(fusion.layers[0], self._device)
        return ENCODE if fusion.encode else DECODE

    def kernels(self, operation: Network) -> list[Shader]:
        return [ENCODE, DECODE, *(kernel.shader for kernel in operation.kernels[1:-1])]

    def prepare(self, operation: Network) -> None:
        with self._device.turn:
            if operation not in self._weights:
                packed = [kernel.pack_weights() for kernel in operation.kernels[1:-1]]
                place = self._device.constant(np.concatenate(packed))
                starts = np.cumsum([0, *(part.nbytes for part in packed[:-1])])
                self._weights[operation] = [place + int(start) for start in starts]

    def commands(
        self, network: Network, source: Image, target: Image, workspace: Place, *others: Any
    ) -> list[Command]:
        self.prepare(network)
        settings, measured, tile, sigma, *guides = others
        encode, (height, width, _) = network.encode, source.shape
        levels, numbers = settings.levels_for(measured), settings.numbers(sigma, measured)
        encoding = pack(
            ENCODING,
            **encoding_fields(network, source, target, levels, settings.blend, tile, sigma),
            source=source.place.address,
            target=target.place.address,
            sigma_map=sigma.place.address if isinstance(sigma, Image) else 0,
            has_sigma_map=isinstance(sigma, Image),
            coloured=measured.coloured,
            varied=measured.varied,
            dithered=settings.stretches and measured.dithered and target.dtype == UINT8,
        )
        images = dict(zip((IMAGE, *encode.guides), (source, *guides), strict=True))
        table = [
            pack(
                FEATURE, image=image.place.address, **feature_fields(each, image.shape[2], numbers)
            )
            for each, image in ((each, images[each.image]) for each in encode.features)
        ]
        arena = workspace + self.workspace(network, 0, 0, 0)
        tensors = network.addresses(arena.address, height, width)
        rows, columns = network.grid(CELL, height, width)

        def at_either_end(shader: Shader, tensor: str, threads: int) -> Dispatch:
            arguments = pack(
                ARGUMENTS,
                encoding=workspace.address,
                table=(workspace + FIRST_FEATURE).address,
                features=tensors[tensor],
                rows=rows,
                columns=columns,
                slices=len(table) // SLICE,
            )
            blocks, flops = -(-threads // shader["THREADS"]), SCALAR_FLOPS * 100 * threads
            return Dispatch(shader.name, shader, blocks, arguments, flops)

        header = encoding.tobytes().ljust(FIRST_FEATURE, b"\0") + np.concatenate(table).tobytes()
        work: list[Command] = [
            Upload(np.frombuffer(header, np.uint8), workspace),
            at_either_end(ENCODE, FEATURES, rows * columns),
        ]
        for number, weights in enumerate(self._weights[network], 1):
            [layer] = network.fusions[number].layers
            dispatch = network.kernels[number].dispatch(
                network.grid(layer.stride, height, width),
                backwards=number % 2 == 1,
                features=tensors[layer.source],
                weights=weights.address,
                residual=tensors.get(layer.residual, 0),
                result=tensors[layer.name],
            )
            work.append(dispatch)
        threads = -(-height // DECODED_ROWS) * width
        return [*work, at_either_end(DECODE, network.decode.source, threads)]

    def workspace(self, operation: Network, height: int, width: int, channels: int) -> int:
        table = aligned(FEATURE.itemsize * len(operation.encode.features))
        return FIRST_FEATURE + table + operation.arena_bytes(height, width)
