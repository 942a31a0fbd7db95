"""A PNG waits for no other format's code."""

import os
import subprocess
import sys

from cli_support import ROOT, run, save

from denoise import read
from denoise.cli import actions, start

LIBRARIES = "OpenEXR PIL astropy av dask numpy.ma rawpy scipy tifffile torch xml zarr"
OURS = (
    "batch.renders batch.store_axes batch.stores batch.video filters.mosaic filters.render "
    "io.calibration io.codecs.exr io.codecs.tiff io.zarr_pictures io.zarr_reading lazy "
    "pipeline.frames pipeline.mosaics pipeline.renders released.members"
)
PROGRAM = """
import atexit, sys
from denoise.cli import main
atexit.register(lambda: print(*sys.modules))
main()
"""


def test_a_png_imports_only_what_it_needs(tmp_path):
    source, target = save(tmp_path / "in.png"), tmp_path / "out.png"
    no_card = {"CUDA_VISIBLE_DEVICES": "", "VK_DRIVER_FILES": os.devnull}
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM, source, target],
        cwd=ROOT,
        env=os.environ | no_card,
        capture_output=True,
        text=True,
        check=True,
    )
    unwanted = {*LIBRARIES.split(), *(f"denoise.{name}" for name in OURS.split())}
    if os.name == "posix":
        unwanted |= {"pydantic", "typer"}
    assert not unwanted & set(result.stdout.split())
    assert read(target).pixels.shape == read(source).pixels.shape


def test_no_flags_mean_the_flags_defaults(monkeypatch, tmp_path):
    calls = []
    monkeypatch.setattr(actions, "carry_out", lambda plan, *rest: calls.append((plan.jobs, *rest)))
    paths = [str(save(tmp_path / "in.png")), str(tmp_path / "out.png")]
    start._with_no_flags(paths)
    run(*paths, "--device", "auto")
    assert repr(calls[0]) == repr(calls[1])
