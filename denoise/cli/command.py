"""The command's flags. NumPy and all else load only once there is work, to keep `--help` quick."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from denoise import __version__, filters
from denoise.cli.chain import content_of, letters, make_chain, named

# Plain help prints brackets as they are, and saves the 0.2 s that rich's formatter takes to load.
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _filter_list() -> str:
    lines = [f"  {form}\n      {purpose}" for form, purpose in filters.summary()]
    return "\n".join(["\b", "Filters:", *lines])  # "\b" keeps a paragraph's line breaks


@app.command(
    name="denoise",
    no_args_is_help=True,
    epilog=_filter_list(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
def command(
    paths: Annotated[list[str] | None, Argument(metavar="INPUT... OUTPUT", hidden=True)] = None,
    quality: Annotated[
        str | None,
        Option(metavar="fast|balanced|best", parser=named, help="The network. [default: balanced]"),
    ] = None,
    strength: Annotated[
        float | None,
        Option(metavar="0..2", help="0 is the input, below 1 keeps grain, above 1 smooths more."),
    ] = None,
    luma: Annotated[
        float | None,
        Option(metavar="0..2", help="The strength for brightness alone. [default: the strength]"),
    ] = None,
    chroma: Annotated[
        float | None,
        Option(metavar="0..2", help="The strength for colour alone. [default: the strength]"),
    ] = None,
    sigma: Annotated[
        float | None, Option(metavar="N", help="The noise level if known, in the file's own units.")
    ] = None,
    nodata: Annotated[
        float | None,
        Option(metavar="V", help="The value of missing pixels. [default: what the file says]"),
    ] = None,
    wrap: Annotated[
        str | None,
        Option(
            metavar="x|y|xy",
            parser=named,
            help="The picture continues at its opposite edges: x for a 360-degree panorama.",
        ),
    ] = None,
    axes: Annotated[
        str | None,
        Option(
            metavar="ZCYX",
            parser=letters,
            help="A letter for each axis: T, Z, C, Y, X, S or Q. [default: what the file says]",
        ),
    ] = None,
    channels: Annotated[
        str | None,
        Option(
            metavar="LLL",
            parser=letters,
            help="A letter for each channel: RGB together, L alone, A alpha, - left as it is.",
        ),
    ] = None,
    content: Annotated[
        str,
        Option(
            metavar="auto|photo|render",
            parser=named,
            help="Which model to use. [default: render if there are guides or render passes]",
            show_default=False,
        ),
    ] = "auto",
    albedo: Annotated[
        str | None,
        Option(metavar="FILE|LAYER", help="A render's albedo. [default: found by its name]"),
    ] = None,
    normal: Annotated[
        str | None,
        Option(metavar="FILE|LAYER", help="A render's normals. [default: found by their name]"),
    ] = None,
    along: Annotated[
        str,
        Option(
            metavar="auto|t|z|pages|files|none",
            parser=named,
            help="Use the neighbouring frames along this axis. [default: in a video only]",
            show_default=False,
        ),
    ] = "auto",
    codec: Annotated[
        str | None,
        Option(metavar="NAME", parser=named, help="A video's codec. [default: the input's]"),
    ] = None,
    crf: Annotated[
        float | None,
        Option(metavar="N", help="A video's quality; lower is better. [default: no visible loss]"),
    ] = None,
    cfa: Annotated[
        str | None,
        Option(
            metavar="RGGB",
            parser=letters,
            help="The picture is a mosaic with this pattern. [default: what the file says]",
        ),
    ] = None,
    demosaic: Annotated[
        bool, Option("--demosaic", help="Make a colour picture of a bare mosaic.")
    ] = False,
    keep_mosaic: Annotated[
        bool, Option("--keep-mosaic", help="Write a raw file as a mosaic DNG, not a linear one.")
    ] = False,
    steps: Annotated[
        list[str] | None,
        Option(
            "--filter",
            metavar="NAME[:key=value,...]",
            help="A step of the pipeline; repeat it for more. [default: neural]",
        ),
    ] = None,
    precision: Annotated[
        str | None,
        Option(
            metavar="fp16|mixed",
            parser=named,
            help="mixed is faster on NVIDIA cards with FP8. [default: fp16]",
        ),
    ] = None,
    weights: Annotated[
        Path | None, Option(metavar="FILE", help="A network that you trained, as safetensors.")
    ] = None,
    device: Annotated[
        str,
        Option(
            metavar="auto|cpu|cuda[:N]|vulkan[:N]",
            parser=named,
            help="Several, with commas, share a folder.",
        ),
    ] = "auto",
    recursive: Annotated[
        bool, Option("--recursive", "-r", help="Go into subfolders, and mirror them.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace outputs that exist in a folder, or an input.")
    ] = False,
    suffix: Annotated[
        str | None,
        Option(
            "--format",
            metavar="SUFFIX",
            parser=named,
            help="Write png, tif, jpg... to a folder or to -.",
        ),
    ] = None,
    depth: Annotated[
        str | None,
        Option(metavar="8|16|half|float", parser=named, help="Sample type. [default: the input's]"),
    ] = None,
    jpeg_quality: Annotated[
        int | None,
        Option(metavar="1..100", help="JPEG quality. [default: no coarser than the input]"),
    ] = None,
    max_pixels: Annotated[
        int | None,
        Option(metavar="N", help="Refuse a file with more pixels in all. [default: 2 billion]"),
    ] = None,
    compare: Annotated[
        Path | None,
        Option(metavar="SHEET", help="Also write before, after and what was removed, with crops."),
    ] = None,
    reference: Annotated[
        Path | None, Option(metavar="CLEAN", help="Print PSNR and SSIM against this picture.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the work over this Dask cluster.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each file.")] = False,
    explain: Annotated[
        bool, Option("--explain", help="Print the plan for the first input, and run nothing.")
    ] = False,
    info: Annotated[
        bool, Option("--info", help="List the devices and the kernels that each gets.")
    ] = False,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Remove the noise from pictures, and keep everything else.

    \b
      denoise noisy.png clean.png
      denoise shots/ clean/ --quality best
      denoise night.jpg clean.jpg --luma 0.3 --chroma 1
      denoise a.tif b.tif clean/ --filter median:size=3 --filter neural
      denoise cells.ome.tif cells.ome.zarr --axes ZCYX
      denoise - - --format jpg <noisy.png >clean.jpg
    """
    if version or info:
        print(f"denoise {__version__}")
        if info:
            from denoise import backends

            print(*backends.describe(), sep="\n")
        return

    from denoise.batch import mosaics
    from denoise.cli import actions

    settings = {
        "quality": quality,
        "strength": strength,
        "luma": luma,
        "chroma": chroma,
        "sigma": sigma,
        "precision": precision,
    }
    chain = make_chain(steps or ["neural"], settings | {"weights": weights and weights.absolute()})
    options = actions.file_options(
        max_pixels, suffix, depth, jpeg_quality, nodata, wrap, axes, channels
    )
    content = content_of(chain, content, albedo, normal)
    options = replace(options, content=content, albedo=albedo, normal=normal)
    options = replace(options, along=along, codec=codec, crf=crf)
    options = replace(options, cfa=cfa, demosaic=demosaic, keep_mosaic=keep_mosaic)
    mosaics.check_options(options)
    if explain:
        print(actions.explain(paths or [], chain, device, options, recursive))
        return
    plan = actions.plan(
        paths or [],
        options,
        recursive=recursive,
        overwrite=overwrite,
        reference=reference,
        sheet=compare,
    )
    raise typer.Exit(actions.carry_out(plan, chain, device, options, scheduler, as_json))
