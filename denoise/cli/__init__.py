"""The `denoise` command. See docs/cli.md."""

from denoise.cli.start import main

__all__ = ["main"]
