"""Files that appear whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from denoise.errors import DenoiseError

_OPEN_FILES = Path("/proc/self/fd")


class FileError(DenoiseError, OSError):
    """The system refused to read or write a file; `errno` says why."""


def file_error(name: str, action: str, cause: OSError) -> FileError:
    error = FileError(f"{name}: cannot {action}: {cause.strerror or cause}")
    error.errno = cause.errno
    return error


@contextmanager
def atomic_writer(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a stream whose bytes become `path` only if the block ends without an exception.

    A replaced file keeps its permissions, and a symbolic link keeps pointing at the new content.
    """
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            # Renaming over a pipe or a device would destroy it.
            with target.open("wb") as stream:
                yield stream
        else:
            with _replacing(Path(os.path.realpath(target))) as replacement:
                yield replacement
    except FileError:
        raise
    except OSError as error:
        raise file_error(os.fspath(path), "write", error) from error


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    # Not built from the target's name, which may already be as long as a name can be.
    temporary = target.with_name(f".denoise-{os.urandom(8).hex()}.tmp")
    try:
        unnamed = _open_unnamed(target.parent)
        with unnamed or temporary.open("x+b") as stream:
            yield stream
            stream.flush()
            replaces = target.exists()
            if replaces:
                os.fsync(stream.fileno())  # a power cut must not take both old and new
            if unnamed:
                _link(stream.fileno(), temporary)
        if replaces:
            with suppress(OSError):  # FAT and some network shares have no modes
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
        temporary.replace(target)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


def _open_unnamed(folder: Path) -> BinaryIO | None:
    """A file that the kernel deletes if the process is killed, where the system has such."""
    if not hasattr(os, "O_TMPFILE") or not _OPEN_FILES.is_dir():
        return None
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    except OSError:
        return None


def _link(descriptor: int, path: Path) -> None:
    # Only with a directory descriptor does Python call linkat, which can follow /proc's link.
    open_files = os.open(_OPEN_FILES, os.O_RDONLY)
    try:
        os.link(str(descriptor), path, src_dir_fd=open_files, follow_symlinks=True)
    finally:
        os.close(open_files)
