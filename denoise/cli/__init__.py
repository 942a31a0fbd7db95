"""The `denoise` command. See docs/cli.md."""

from denoise.cli.command import main

__all__ = ["main"]
