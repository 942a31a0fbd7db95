"""Every choice of a training run, settable as `key=value`."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from training.compatibility import renamed
from training.drawings import IMAGE_SIZE
from training.network import ALIGNMENT, TIERS

_EARLIER_NAMES = {"told": "non_blind", "mistold": "wrong_sigma"}


def _added(default: Any) -> Any:
    """A setting that is only a keyword, so that the first release's keep their positions."""
    return field(default=default, kw_only=True)


@renamed(**_EARLIER_NAMES)
@dataclass(frozen=True)
class Recipe:
    tier: str = "balanced"
    seconds: float = 200.0  # the learning rate follows the clock, so any budget ends annealed
    seed: int = 0
    start: str = ""  # exported weights to start from
    teacher: str = ""  # exported weights to distil from
    distil: float = 0.7  # how far the target moves from the truth to the teacher's answer
    taught: str = _added(
        ""
    )  # the kinds that it is asked about, with commas between; by default all
    least_trust: float = _added(0.0)  # how much it still counts where it is wrong, up to 1

    batch: int = 96
    patch: int = 128
    precision: str = "float16"  # on a GPU; or bfloat16
    muon_rate: float = 0.005
    adam_rate: float = 0.001
    realign_every: int = 120  # steps between turns of the optimiser's bases; fewer at first
    clip: float = 1.2  # the most that one pair's gradient counts, in medians; 0 for no limit
    weight_decay: float = 0.02
    # Of the hidden layers' weights. Shorter ones draw less power, and power limits a card's clock.
    mantissa_bits: int = 10
    wide_bits: int = _added(8)  # 16 leaves the wide layers unrounded, and doubles the file
    fp8_share: float = _added(0.0)  # of each batch has its features rounded as in mixed precision
    warmup_steps: int = 150
    decay_share: float = 0.8  # the rate falls linearly to zero over this last part of the run

    loss_window: int = 8  # width, in 2x2 cells, of the windows whose RMS errors are averaged
    emphasis: float = 0.2  # samples weigh error**-emphasis: 0 is like L1, 1 like mean PSNR
    mean_weight: float = 0.3  # weight of the error of local means

    pool: int = 4096  # pairs kept on the device
    fresh: int = 256  # pairs made by one run of the simulator
    reuse: float = 4.0  # how often a pair is trained on, on average
    thin_every: int = 12  # steps between batches of pictures only 1 to 8 pixels across

    # Relative shares of the kinds of pair.
    gaussian: float = 0.44
    assorted: float = 0.05
    film: float = 0.03
    raw: float = 0.19
    processed: float = 0.11
    edited: float = 0.06
    photon: float = 0.07
    sky: float = 0.04
    hdr: float = 0.015
    clean: float = 0.095
    rough: float = 0.03
    dense: float = _added(0.02)
    defocused: float = _added(0.01)
    blocky: float = _added(0.015)
    mottled: float = _added(0.02)
    gritty: float = _added(0.02)
    low_noise: float = _added(0.04)
    patterned: float = _added(0.05)
    sharpened: float = _added(0.025)
    impulses: float = _added(0.025)
    stripes: float = _added(0.025)
    coarse_jpeg: float = _added(0.03)
    coded: float = _added(0.02)
    crowded: float = _added(0.025)
    cluster: float = _added(0.015)
    ct: float = _added(0.015)
    photomultiplier: float = _added(0.02)
    quantised: float = _added(0.015)

    # Chances, for each pair.
    graphics: float = 0.1  # a drawing takes the photo's place
    textures: float = _added(0.07)  # a real texture or a synthesised fabric does
    patterns: float = _added(0.04)  # a halftone, a mesh or a star field does
    soft: float = 0.8  # a camera's scene is enlarged and blurred, as at full resolution
    soft_colour: float = 0.8  # a photo's colour is less sharp than its brightness
    non_blind: float = 0.25  # sigma is given
    floor: float = _added(0.9)  # failing that, the picture's noise floor is
    wrong_sigma: float = 0.25  # a given sigma is too small or too large, and the target obeys it
    stronger: float = 0.06  # strength is above 1
    filled: float = 0.08  # part of the picture has no noise
    stretched: float = 0.12  # the values are stretched as those of a 16-bit file are
    padded: float = 0.15  # the size is no multiple of 8

    def __post_init__(self) -> None:
        if self.tier not in TIERS:
            raise ValueError(f"tier must be one of {', '.join(TIERS)}, not {self.tier!r}")
        if self.precision not in ("float16", "bfloat16"):
            raise ValueError(f"precision must be float16 or bfloat16, not {self.precision!r}")
        if self.patch % ALIGNMENT or not 32 <= self.patch <= IMAGE_SIZE // 2:
            raise ValueError(
                f"patch must be a multiple of {ALIGNMENT} from 32 to {IMAGE_SIZE // 2}"
            )
        if not 1 <= self.mantissa_bits <= 10:
            raise ValueError("mantissa_bits must be from 1 to 10")
        if self.wide_bits not in (8, 16):
            raise ValueError("wide_bits must be 8 or 16")
        for key, value in asdict(self).items():
            if not isinstance(value, str) and not value >= 0:
                raise ValueError(f"{key} must not be negative")
        for key in _POSITIVE:
            if not getattr(self, key):
                raise ValueError(f"{key} must be above 0")

    def changed(self, settings: Iterable[str]) -> "Recipe":
        """A copy with each `key=value` applied."""
        current = asdict(self)
        changes: dict[str, Any] = {}
        for setting in settings:
            key, _, text = setting.partition("=")
            key = _EARLIER_NAMES.get(key, key)
            if key not in current:
                raise ValueError(f"unknown setting {key!r}; choose from {', '.join(current)}")
            kind = type(current[key])
            try:
                changes[key] = kind(text)
            except ValueError:
                raise ValueError(
                    f"{key} takes a value of type {kind.__name__}, not {text!r}"
                ) from None
        return replace(self, **changes)


_POSITIVE = ("seconds", "batch", "decay_share", "loss_window", "fresh", "reuse", "thin_every")
