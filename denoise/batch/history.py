"""The record of a run that goes into FITS, OME-TIFF and OME-Zarr: enough to run it again."""

import hashlib
import shlex
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from denoise import __version__, models
from denoise.batch.job import FileOptions
from denoise.filters import Filter, Neural
from denoise.io.atomic import file_error

# The options that change the samples.
_RECORDED = ("axes", "channels", "nodata", "wrap", "depth", "cfa")
_FILE_KEYS = ("weights", "kernel")


def history(
    filters: Sequence[Filter], options: FileOptions, mosaic: bool = False, frames: bool = False
) -> tuple[str, ...]:
    """It has no date, path or device, so that a run gives the same file wherever it is made."""
    from denoise.filters.mosaic import lone_network
    from denoise.pipeline.frames import for_frames

    lines, arguments = [f"denoise {__version__}"], []
    for step, running in zip(filters, for_frames(filters) if frames else filters, strict=True):
        settings = {key.name: getattr(step, key.name) for key in fields(step)}  # type: ignore[arg-type]
        if isinstance(step, Neural):
            kind = "mosaic" if mosaic and lone_network(filters) else "photo"
            kind = "frames" if running is not step else kind
            name = models.name_of(step.quality, "render" if options.content == "render" else kind)
            path = Path(step.weights or models.SHIPPED / f"{name}.safetensors")
            lines += _about_file("model", path.name if step.weights else name, path)
            if step.weights:
                del settings["quality"]
            if step.content == "auto":
                del settings["content"]
            if step.precision == "fp16":
                del settings["precision"]
        elif isinstance(kernel := settings.get("kernel"), str | Path):
            lines += _about_file("kernel", Path(kernel).name, Path(kernel))
        keys = ",".join(
            f"{key}={_as_typed(Path(value).name if key in _FILE_KEYS else value)}"
            for key, value in settings.items()
            if value is not None
        )
        arguments += ["--filter", f"{type(step).__name__.lower()}:{keys}"]
    for name in _RECORDED:
        if (value := getattr(options, name)) is not None:
            arguments.append(f"--{name}={_as_typed(value)}")  # the value may start with a minus
    arguments += [f"--content={options.content}"] * (options.content != "auto")
    for name, guide in ("albedo", options.albedo), ("normal", options.normal):
        arguments += [f"--{name}={Path(guide).name}"] if guide else []
    arguments += ["--demosaic"] * options.demosaic
    arguments += [f"--along={options.along}"] * frames
    return (*lines, f"settings: {shlex.join(arguments)}")


def _about_file(role: str, name: str, path: Path) -> list[str]:
    """The hash has a line to itself, which just fills a FITS card."""
    try:
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise file_error(str(path), "read", error) from error
    return [f"{role}: {name}", f"sha256: {digest}"]


def _as_typed(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
