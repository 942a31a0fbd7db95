"""The command's entry point. A call with no flags does not wait for Typer's import."""

import warnings
from collections.abc import Sequence

from denoise.cli import process
from denoise.cli.messages import tell
from denoise.errors import DenoiseError

REFUSED = 2  # the exit status when nothing was tried, as for a mistyped flag


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command and exit with its status."""
    process.stop_on_signals()
    if arguments is None:  # the process is the command's own, and not a caller's
        process.mend_streams()
        process.start_and_end_quickly()
    warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
    try:
        if arguments is None and (paths := process.bare_paths()):
            raise SystemExit(_with_no_flags(paths))
        from denoise.cli.command import app

        app(arguments, prog_name="denoise")
    except (DenoiseError, OSError) as error:
        tell(f"error: {error}")
        raise SystemExit(REFUSED) from None


def _with_no_flags(paths: list[str]) -> int:
    from denoise.batch.job import FileOptions
    from denoise.cli import actions
    from denoise.filters import Neural

    options = FileOptions()
    return actions.carry_out(actions.plan(paths, options), [Neural()], "auto", options, None, False)
