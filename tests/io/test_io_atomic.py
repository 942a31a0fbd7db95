"""Nothing partial is ever left, and nothing that was there is harmed."""

import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from io_support import (
    assert_same,
    each_format,
    noise,
    run_python,
    saved,
    scene,
    strict,
)

from denoise.errors import DenoiseWarning, InputError
from denoise.io import FileError, atomic, atomic_writer, read, write

pytestmark = [strict, pytest.mark.skipif(os.name != "posix", reason="uses POSIX files")]


@pytest.fixture(params=["unnamed", "named"])
def target(request, tmp_path, monkeypatch):
    """An existing file, on a system with O_TMPFILE and on one without."""
    if request.param == "named":
        monkeypatch.setattr(atomic, "_open_unnamed", lambda _: None)
    path = tmp_path / "out.png"
    path.write_bytes(b"old")
    return path


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("fault", [KeyboardInterrupt, ValueError])
def test_an_interrupted_write_leaves_the_old_file(target, fault):
    def interrupted():
        with atomic_writer(target) as stream:
            stream.write(bytes(100_000))
            raise fault

    with pytest.raises(fault):
        interrupted()
    assert content(target.parent) == {"out.png": b"old"}


def test_a_refused_picture_leaves_the_old_file(target):
    with pytest.raises(InputError, match=r"out\.png: PNG cannot hold"):
        write(target, noise((3, 20, 20)))
    assert content(target.parent) == {"out.png": b"old"}


def test_permissions_are_the_old_files_or_follow_the_umask(target):
    target.chmod(0o600)
    fresh = target.with_name("x" * 251 + ".tif")
    previous = os.umask(0o027)
    try:
        write(target, scene())
        write(fresh, scene())
    finally:
        os.umask(previous)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (target, fresh)] == [0o600, 0o640]
    assert len(content(target.parent)) == 2


def test_a_link_stays_a_link(target):
    link = target.with_name("link.png")
    link.symlink_to(target)
    write(link, scene())
    assert link.is_symlink()
    assert_same(read(target).pixels, scene())


def test_a_pipe_stays_a_pipe(tmp_path):
    pipe = tmp_path / "pipe.tif"
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read, pipe)
        write(pipe, scene())
        assert_same(reading.result().pixels, scene())
    assert pipe.is_fifo()


def test_a_missing_folder_is_named_by_the_output(tmp_path):
    with pytest.raises(FileError, match=r"gone.out\.png: cannot write: No such file"):
        write(tmp_path / "gone" / "out.png", scene())


@pytest.mark.parametrize("kind", each_format("png jpg tif webp avif heic jxl bmp pnm npy exr fits"))
def test_a_disk_that_fills_up(kind, target):
    import resource

    pixels = noise((64, 64, 3), "float16" if kind == "exr" else "uint8")
    write(target.with_name(f"warm.{kind}"), pixels)  # imports may write files of their own
    before, limit = content(target.parent), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limit[1]))
    try:
        with pytest.raises(FileError, match=f"full.{kind}: cannot write") as caught:
            write(target.with_name(f"full.{kind}"), pixels)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert caught.value.errno == errno.EFBIG
    assert content(target.parent) == before


def test_a_kill_leaves_nothing(tmp_path):
    if (probe := atomic._open_unnamed(tmp_path)) is None:
        pytest.skip("this file system has no O_TMPFILE")
    probe.close()
    script = (
        "import os, sys; from denoise.io import atomic_writer\n"
        "with atomic_writer(sys.argv[1]) as stream:\n"
        "    stream.write(bytes(100_000)); os.kill(os.getpid(), 9)"
    )
    assert run_python(script, tmp_path / "out.png").returncode == -9
    assert content(tmp_path) == {}


def test_threads_keep_their_files_and_warnings_apart(tmp_path):
    def convert(index):
        data = saved(noise((9, 9), seed=index), "TIFF", **({"dpi": (9, 9)} if index % 2 else {}))
        write(tmp_path / f"{index}.npy", read(data))

    with pytest.warns(DenoiseWarning) as caught, ThreadPoolExecutor(8) as pool:
        list(pool.map(convert, range(32)))
    named = {str(each.message).partition(": ")[0] for each in caught}
    assert named == {str(tmp_path / f"{index}.npy") for index in range(1, 32, 2)}
    for index in range(32):
        assert_same(np.load(tmp_path / f"{index}.npy"), noise((9, 9), seed=index))
