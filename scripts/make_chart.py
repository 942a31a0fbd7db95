"""Remake `docs/images/quality_and_time.png` from the tables in `docs/`.

python -m scripts.make_chart
"""

from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.tables import read_table
from denoise.filters.neural import QUALITIES

DOCS = Path(__file__).resolve().parent.parent / "docs"
FLOAT_ROW, BYTE_ROW = "cbsd68, 25, unclipped", "cbsd68, 25, 8-bit"
FILTERS = ("dct", "nlm")

TIERS, EAGER, CLASSICAL = "Our tiers", "The same networks in PyTorch eager", "Our classical filters"
PUBLISHED, PEERS = "Published PSNR; layers timed here in fused PyTorch", "Peers, measured here"
STYLES: dict[str, dict[str, Any]] = {
    TIERS: {"color": "#0b62a4", "marker": "o", "linewidth": 1.5},
    EAGER: {"color": "#9dbbd3", "marker": "o", "linewidth": 1, "markersize": 4, "zorder": 1},
    CLASSICAL: {"color": "#2a8a57", "marker": "s", "linewidth": 0},
    PUBLISHED: {"color": "#b8530b", "marker": "D", "linewidth": 0, "markerfacecolor": "white"},
    PEERS: {"color": "#555555", "marker": "^", "linewidth": 0},
}


class Point(NamedTuple):
    label: str
    time: float
    decibels: float


Panel = dict[str, list[Point]]  # by the keys of STYLES


def point(label: str, time: str, quality: str) -> Point:
    """From two cells. One of quality may go on to give SSIM."""
    return Point(label, float(time.replace(",", "")), float(quality.split()[0]))


def panels(docs: Path = DOCS) -> tuple[Panel, Panel]:
    """The points for the GPU, and for the CPU."""
    performance, quality, filters = (
        docs / f"{page}.md" for page in ("performance", "quality", "filters")
    )
    scores = read_table(quality, "Set, sigma, input")
    ours = scores[FLOAT_ROW] | read_table(filters, "Set, sigma, input").get(FLOAT_ROW, {})
    published = read_table(quality, "Sigma 25, unclipped")
    frame, filtered = read_table(performance, "4K frame, ms"), read_table(filters, "4K frame, ms")
    cpu = {
        name: row["s a megapixel"] for name, row in read_table(performance, "On the CPU").items()
    }

    def tiers(times: dict[str, str]) -> list[Point]:
        return [point(name, times[f"`{name}`"], ours[f"`{name}`"]) for name in QUALITIES]

    told = {name: row for name in FILTERS if (row := f"`{name}`, sigma given") in ours}
    on_gpu = {
        TIERS: tiers(frame["Ours, GPU array to GPU array"]),
        EAGER: [each._replace(label="") for each in tiers(frame["PyTorch eager"])],
        CLASSICAL: [point(name, filtered[row]["uint8"], ours[row]) for name, row in told.items()],
        PUBLISHED: [
            min(point(name, time, published[name]["CBSD68"]) for time in times.values())
            for name, times in read_table(performance, "Published network, ms").items()
        ],
    }
    on_cpu = {
        TIERS: tiers(cpu),
        CLASSICAL: [point(name, cpu[f"`{name}`"], ours[row]) for name, row in told.items()],
        PEERS: [
            point("OpenCV,\n8-bit input", cpu["OpenCV, tuned"], scores[BYTE_ROW]["OpenCV"]),
            point("scikit-image", cpu["scikit-image"], ours["scikit-image"]),
        ],
    }
    return on_gpu, on_cpu


def draw(axes: Any, panel: Panel) -> None:
    for kind, points in panel.items():
        if not points:
            continue
        _, times, decibels = zip(*points, strict=True)
        axes.plot(times, decibels, label=kind, **STYLES[kind])
        for label, *place in points:
            # Ours are named above and the others below, so that neighbours do not collide.
            offset = (0, 6 if kind == TIERS else -7)
            style = {
                "ha": "center",
                "va": "bottom" if kind == TIERS else "top",
                "color": STYLES[kind]["color"],
            }
            axes.annotate(label, place, offset, textcoords="offset points", **style)
    axes.set_xscale("log")
    axes.margins(x=0.18, y=0.2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from PIL import Image

    figure = Figure((9, 4.6), dpi=100, layout="constrained")
    gpu, cpu = figure.subplots(1, 2, width_ratios=(4, 3))
    for axes, panel in zip((gpu, cpu), panels(), strict=True):
        draw(axes, panel)
    gpu.set(title="H100", xlabel="ms for a 4K frame")
    figure.supylabel("PSNR on CBSD68 at sigma 25, dB", fontsize=10)
    cpu.set(title="Two CPU cores", xlabel="s a megapixel")
    lines = {line.get_label(): line for axes in (gpu, cpu) for line in axes.lines}
    figure.legend(
        lines.values(), lines, loc="outside lower center", ncols=2, frameon=False, fontsize=9
    )

    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    picture = Image.frombytes("RGBA", size, pixels).convert("RGB")
    picture.quantize(64, Image.Quantize.MAXCOVERAGE).save(
        DOCS / "images/quality_and_time.png", optimize=True
    )


if __name__ == "__main__":
    main()
