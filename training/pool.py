"""A ring of examples on the device, so that the simulator need not run for every step."""

from functools import partial

import torch
from torch import Tensor

from denoise.graph.encoding import CORNERS
from training.compatibility import renamed
from training.dataset import Dataset
from training.encoding import without_floor
from training.network import ALIGNMENT, FEATURES, SAMPLES, Network
from training.recipe import Recipe
from training.simulator.examples import KINDS, Examples, cut, kind_counts, simulate
from training.simulator.random_source import RandomSource

_THIN_BATCH = 32
_DOUBTED, _TRUSTED = 0.6, 0.9  # shares of the noise that a teacher finds
_GOOD, _HARMFUL = 0.7, 1.0  # its squared error, in shares of the noise's


def turn(cells: Tensor, flips: list[Tensor], back: bool = False) -> Tensor:
    """Mirror the pictures that `flips` marks: top to bottom, left to right, along the diagonal.

    It mirrors their indices, so that the cells themselves are copied once, with channels last.
    """
    count, channels, height, width = cells.shape
    arange = partial(torch.arange, device=cells.device)
    mirrors = [lambda x: x.flip(2), lambda x: x.flip(3), lambda x: x.mT]

    def turned(rows: int, columns: int) -> Tensor:
        order = arange(rows * columns).view(1, 1, rows, columns)
        for flip, mirror in list(zip(flips, mirrors, strict=True))[:: -1 if back else 1]:
            order = torch.where(flip, mirror(order), order)
        return order[:, 0].contiguous()

    channel = arange(channels)
    has_corners = (channel < SAMPLES) | (channel >= FEATURES)
    corner = channel % CORNERS
    channel = torch.where(
        has_corners, channel - corner + turned(2, 2).flatten(1)[:, corner], channel
    )
    places = arange(count).view(-1, 1, 1) * height * width + turned(height, width)
    rows = cells.permute(0, 2, 3, 1).reshape(-1, channels)
    return rows[places[..., None], channel[:, None, None]].permute(0, 3, 1, 2)


def random_flips(features: Tensor) -> list[Tensor]:
    rng = RandomSource(len(features), 2 * features.shape[2], features.device)
    unpadded = features[:, SAMPLES : SAMPLES + 1, -1:, -1:] > 0  # padding must stay at the end
    return [rng.bernoulli(0.5) & unpadded, rng.bernoulli(0.5) & unpadded, rng.bernoulli(0.5)]


def ask_turned(teacher: Network, features: Tensor) -> Tensor:
    """The teacher's answers, each from a random one of the picture's eight orientations.

    The student learns their mean, which is better than any one. So a network can teach itself.
    """
    flips = random_flips(features)
    return turn(teacher(turn(features, flips)), flips, back=True)


def trust(taught: Tensor, answers: Tensor) -> Tensor:
    """0..1 for each picture: none if it is clean, or if the teacher mistook noise or texture."""
    found = (taught * answers).mean((1, 2, 3), keepdim=True)
    noise = answers.square().mean((1, 2, 3), keepdim=True) + 1e-8
    error = (taught - answers).square().mean((1, 2, 3), keepdim=True)
    removes = ((found / noise - _DOUBTED) / (_TRUSTED - _DOUBTED)).clamp(0, 1)
    return removes * ((_HARMFUL - error / noise) / (_HARMFUL - _GOOD)).clamp(0, 1)


def distilled(teacher: Network, features: Tensor, truth: Tensor, recipe: Recipe) -> Tensor:
    """The answers, moved some of the way to the teacher's."""
    taught = ask_turned(teacher, features).float()
    return truth.lerp(taught, trust(taught, truth).clamp(min=recipe.least_trust) * recipe.distil)


@renamed(library="dataset")
class Pool:
    def __init__(
        self, dataset: Dataset, recipe: Recipe, teacher: Network | None, dtype: torch.dtype
    ) -> None:
        self.dataset, self.recipe, self.teacher = dataset, recipe, teacher
        self.device = dataset.images.device
        self.refreshes_to_fill = max(1, recipe.pool // recipe.fresh)
        self.size = self.refreshes_to_fill * recipe.fresh
        shape = (self.size, recipe.patch // 2, recipe.patch // 2)
        # Channels last, as the convolutions want them.
        self.features = torch.zeros(*shape, FEATURES, dtype=dtype, device=self.device)
        self.answers = torch.zeros(*shape, SAMPLES, device=self.device)
        self.oldest = torch.arange(recipe.fresh, device=self.device)
        taught = recipe.taught.split(",") if recipe.taught else list(KINDS)
        if unknown := set(taught) - set(KINDS):
            raise ValueError(f"taught: there is no kind {unknown.pop()!r}")
        kinds = [kind for kind, count in kind_counts(recipe).items() for _ in range(count)]
        rows = [row for row, kind in enumerate(kinds) if kind in taught]
        self._taught = torch.tensor(rows, dtype=torch.long, device=self.device)

    @torch.no_grad()
    def refresh(self) -> None:
        """Replace the oldest examples with new ones."""
        features, answers = simulate(self.dataset, self.recipe)
        features = features.to(self.features.dtype, memory_format=torch.channels_last)
        answers = self._targets(features, answers)
        self.features.index_copy_(0, self.oldest, features.permute(0, 2, 3, 1))
        self.answers.index_copy_(0, self.oldest, answers.permute(0, 2, 3, 1))
        self.oldest.add_(self.recipe.fresh).remainder_(self.size)

    def _targets(self, features: Tensor, truth: Tensor) -> Tensor:
        if self.teacher is not None and len(self._taught):
            asked = features[self._taught]
            if self.teacher.description.scaling != "noise":
                asked = without_floor(asked)
            truth[self._taught] = distilled(self.teacher, asked, truth[self._taught], self.recipe)
        return truth

    def draw(self, count: int) -> Examples:
        chosen = torch.randint(self.size, (count,), device=self.device)
        return Examples(*(x[chosen].permute(0, 3, 1, 2) for x in (self.features, self.answers)))

    def draw_thin(self, upright: bool) -> Examples:
        """Strips 1 to 8 pixels across. Masking a whole patch would not do: the network's inner
        layers are padded where the tensor ends, not where the picture does."""
        cells = ALIGNMENT // 2
        examples = self.draw(_THIN_BATCH)
        strips = Examples(*(x[..., :cells] if upright else x[..., :cells, :] for x in examples))
        rng = RandomSource(_THIN_BATCH, self.recipe.patch, self.device)
        short = rng.integer(1, ALIGNMENT)
        long = self.recipe.patch - rng.integer(0, ALIGNMENT - 1)
        features, answers = cut(strips, long, short) if upright else cut(strips, short, long)
        features = without_floor(features)  # no patch of the sample fits in such a picture
        return Examples(features.contiguous(memory_format=torch.channels_last), answers)
