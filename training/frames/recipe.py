"""The choices of a frame model's training, where they differ from a photo model's."""

from dataclasses import dataclass

from training.drawings import IMAGE_SIZE
from training.recipe import Recipe


@dataclass(frozen=True)
class FrameRecipe(Recipe):
    groups: str = "1-1,2-5"  # the neighbours that are merged into one input, by their distance
    crops: int = 2  # across a clip, and down it; a clip of several patches leaves room for motion

    fresh: int = 1536
    pool: int = 6144
    reuse: float = 14.0
    muon_rate: float = 0.004
    warmup_steps: int = 60
    decay_share: float = 0.9
    realign_every: int = 240
    loss_window: int = 16
    emphasis: float = 0.1
    flash_weight: float = 3.0  # how much more the error counts on a flash
    # The least error comes from blurring a narrow flash, so the target's is sharpened this much.
    flash_sharpening: float = 0.0
    # A colour clip has this share of those two and of `flashes`: three channels show a flash.
    colour_flashes: float = 1.0

    gaussian: float = 1.4
    photon: float = 0.1
    photomultiplier: float = 0.1
    processed: float = 0.2
    coded: float = 0.3
    clean: float = 0.3
    low_noise: float = 0.08
    impulses: float = 0.015
    # These two have noise that follows the scene too closely to be lent to another frame.
    cluster: float = 0.0
    quantised: float = 0.0

    # Chances, for each clip.
    graphics: float = 0.06
    patterns: float = 0.02
    still: float = 0.22  # nothing moves
    ends: float = 0.35  # it has fewer frames than the model takes
    alone: float = 0.08  # it has no neighbour, as where frames repeat exactly
    cuts: float = 0.08
    flashes: float = 0.3  # small things are in one frame only
    shared_noise: float = 0.08  # neighbours repeat some of the frame's noise, as codecs make them
    layered: float = 0.45  # parts of another picture pass in front
    shaken: float = 0.5  # its frames have motion blur, each its own
    compressed: float = 0.75  # its frames were compressed before they got white noise
    subsampled: float = 0.25  # its chroma is 4:2:0
    non_blind: float = 0.15
    stretched: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.clip_side <= IMAGE_SIZE // 2:
            raise ValueError(f"crops times patch must be from 1 to {IMAGE_SIZE // 2}")
        if self.fresh % self.crops**2:
            raise ValueError("the square of crops must divide fresh")

    @property
    def clip_side(self) -> int:
        return self.crops * self.patch

    @property
    def distances(self) -> list[tuple[int, int]]:
        """The nearest and the furthest neighbour of each group."""
        pairs = (group.partition("-") for group in self.groups.split(","))
        return [(int(nearest), int(furthest)) for nearest, _, furthest in pairs]

    @property
    def offsets(self) -> tuple[int, ...]:
        radius = max(furthest for _, furthest in self.distances)
        return tuple(offset for offset in range(-radius, radius + 1) if offset)
