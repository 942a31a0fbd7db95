"""Writes a job's plan out for people."""

from denoise.backends.base import Backend
from denoise.pipeline.job import Job

HEADINGS = ("step", "GEMM (M x N x K)", "kernel", "tensor cores")


def explain(job: Job, shape: tuple[int, int], backend: Backend, budget: int) -> str:
    tiles = job.tiles(backend, shape, budget)
    height, width = max((tile.shape for tile in tiles), key=lambda size: size[0] * size[1])
    overlap = f", overlapping by {job.halo}" if len(tiles) > 1 else ""
    lines = [
        f"device: {backend.description}",
        f"image: {shape[1]}x{shape[0]}, {job.channels.letters}, {job.source_type}",
        f"tiles: {len(tiles)} of up to {width}x{height}{overlap}",
        f"memory: about {job.memory(backend, height, width) / 2**20:,.0f} MiB",
    ]
    # Groups with as many channels have the same plan.
    for channels, scene in {scene.channels: scene for scene in job.survey}.items():
        for step in job.filters:
            rows = [
                (
                    launch.name,
                    " x ".join(f"{side:,}" for side in launch.gemm) if launch.gemm else "none",
                    launch.kernel,
                    "yes" if launch.tensor_cores else "no",
                )
                for operation in step.lower(scene)
                for launch in backend.runner(operation).explain(operation, height, width, channels)
            ]
            subject = "colour" if channels == 3 else "each single channel"
            lines += ["", f"{type(step).__name__.lower()}, on {subject}:"]
            lines += _table([HEADINGS, *rows]) if rows else ["  changes nothing"]
    return "\n".join(lines)


def _table(rows: list[tuple[str, str, str, str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
