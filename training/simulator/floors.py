"""The noise floor that the engine might measure in the whole picture around a crop."""

import torch
import torch.nn.functional as F
from torch import Tensor

from denoise.graph.measurements import PATCH
from training.encoding import floor_variances, in_stops, usable_patches
from training.simulator.imaging import LEVEL, constant
from training.simulator.pairs import Pairs
from training.simulator.random_source import RandomSource

_UNEVEN = 0.04  # the chance that a part of the picture is far cleaner than the crop, as an inset is
# How much weaker a kind's noise may be elsewhere in the same picture.
_CAMERAS = ("assorted", "raw", "processed", "coded", "edited", "low_noise", "mottled")
_QUIETEST = (
    dict.fromkeys(_CAMERAS, 0.4)
    | dict.fromkeys(("photon", "hdr", "quantised"), 0.12)
    | dict.fromkeys(("sky", "crowded", "cluster", "ct", "photomultiplier"), 0.6)
    # Only the floor tells grain with no colour from a gritty surface, so it must be near the grain.
    | dict.fromkeys(("film", "sharpened"), 0.75)
)
# The chance that the picture has no plainer scene than the crop's.
_ALIKE = {
    "crowded": 1.0,
    "cluster": 1.0,
    "sky": 0.8,
    "mottled": 0.85,
    "patterned": 0.6,
    "dense": 0.7,
    "defocused": 0.7,
    "gritty": 0.0,
}
# The chance that the crop's quiet parts, such as sky between leaves, are too rare to set the floor.
_RARELY_QUIET = {"sharpened": 0.6}
# The most of the crop's detail that a plainer part has.
_MOST_DETAIL = {"gritty": 0.35}


def simulate_floor(rng: RandomSource, pairs: Pairs, counts: dict[str, int], known: float) -> Tensor:
    """As `noise_floor` gives it, or 0 for unknown. `counts` says how many pairs each kind has."""

    def by_kind(table: dict[str, float], usual: float) -> Tensor:
        values = tuple(table.get(kind, usual) for kind in counts for _ in range(counts[kind]))
        return constant(values, rng.device).view(-1, 1, 1, 1)

    noisy, clean = (each.mean(1, keepdim=True) for each in pairs[:2])
    usable, sigma = usable_patches(noisy), F.avg_pool2d(pairs.sigma, PATCH).flatten(2)
    is_rare = (rng.uniform(0, 1) < by_kind(_RARELY_QUIET, 0.0))[..., 0]
    usable &= ~is_rare | (sigma >= sigma.mean(2, keepdim=True))
    share = by_kind(_QUIETEST, 0.85) ** rng.uniform(0, 1)
    alike = rng.uniform(0, 1) < by_kind(_ALIKE, 0.35)
    detail = torch.where(alike, share, rng.log_uniform(0.02, 1) * by_kind(_MOST_DETAIL, 1.0))
    share = share * rng.factor(_UNEVEN, 0.15, 1)
    plain = floor_variances((noisy - clean) * share + clean * detail, usable)
    # Rounding and compression leave a little variation in any real picture.
    plain = plain + (rng.log_uniform(0.05, 0.5) * LEVEL).square()
    floor = in_stops(torch.minimum(plain, floor_variances(noisy, usable)))
    elsewhere = rng.uniform(1, 4, channels=2) * rng.bernoulli(0.5)
    floor = torch.where(usable.any(2, keepdim=True)[..., None], floor, elsewhere)
    return floor * rng.bernoulli(known)
