"""From the flags to the filters that they ask for. Imports no NumPy, to keep `--help` quick."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from denoise import filters
from denoise.errors import InputError

# Other keys take numbers, or paths, whose case matters.
_NAMED_KEYS = ("quality", "mode", "content", "direction", "precision")
_NEURAL_KEYS = ("quality", "weights", "luma", "chroma", "precision")


def named(value: str) -> str:
    """A value that is one of a few names, which may be typed in any letter case."""
    return value.strip().lower()


def letters(value: str) -> str:
    """A letter for each axis or channel, which may be typed in any letter case."""
    return value.strip().upper()


def make_chain(steps: list[str], flags: dict[str, Any]) -> list[filters.Filter]:
    """The filters, with the flags for defaults. A flag that would be ignored is refused."""
    chain, taken = [], set()
    for step in map(_in_lower_case, steps):
        # --sigma is a noise level, and a blur's sigma is a width.
        is_blur = step.partition(":")[0] == "gaussian"
        offered = {flag: flags[flag] for flag in flags if not (is_blur and flag == "sigma")}
        made: Any = filters.parse(step, **offered)
        taken |= offered.keys() & {key.name for key in fields(made)}
        chain.append(made)
    for flag, value in flags.items():
        if value is not None and flag not in taken:
            hint = "; only the neural filter takes it" if flag in _NEURAL_KEYS else ""
            raise InputError(f"--{flag} has no effect on {', '.join(steps)}{hint}")
    return chain


def content_of(
    chain: list[filters.Filter], content: str, albedo: str | None, normal: str | None
) -> str:
    """`--content`, or "render" if a filter asks for it. It refuses a flag with no effect."""
    if content not in ("auto", "photo", "render"):
        raise InputError(f"--content must be auto, photo or render, not {content!r}")
    networks = [step for step in chain if isinstance(step, filters.Neural)]
    # A cluster's workers may see weights that this machine does not, and report them if missing.
    known = [s for s in networks if s.content != "auto" or Path(s.weights or "").is_file()]
    is_render = content == "render" or any(step.is_for_renders for step in known)
    flags = {"the render model": is_render or None, "--albedo": albedo, "--normal": normal}
    for flag in (flag for flag, value in flags.items() if value is not None):
        if not flags[flag]:
            raise InputError(f"{flag} is empty")
        if "photo" in (content, *(step.content for step in networks)):
            raise InputError(f"{flag} has no effect if the content is photo")
        if not networks:
            raise InputError(f"{flag} has no effect here; only the neural filter takes it")
        if any(step.sigma is not None for step in networks):
            raise InputError(
                f"{flag} cannot go with --sigma, since a render has no one noise level"
            )
    return "render" if is_render else content


def _in_lower_case(step: str) -> str:
    """`NAME[:key=value,...]` with its name, its keys and its named values in lower case."""
    name, colon, settings = step.partition(":")
    parts = (setting.partition("=") for setting in settings.split(","))
    return f"{named(name)}{colon}" + ",".join(
        named(key) + equals + (named(value) if named(key) in _NAMED_KEYS else value)
        for key, equals, value in parts
    )
