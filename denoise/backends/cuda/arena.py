"""Places a network's tensors in one buffer, so that those never alive together share memory."""

from dataclasses import dataclass

from denoise.graph import round_up
from denoise.graph.network import Convolution, Model, Resampling


@dataclass(frozen=True)
class ArenaPlan:
    """In bytes for each square of `alignment` pixels: every tensor grows with the image alike."""

    offsets: dict[Convolution, int]
    size: int
    alignment: int

    def squares(self, height: int, width: int) -> int:
        return (
            round_up(height, self.alignment) * round_up(width, self.alignment) // self.alignment**2
        )


@dataclass
class _Span:
    layers: list[Convolution]
    size: int
    first: int
    last: int
    offset: int = 0


def plan_arena(model: Model) -> ArenaPlan:
    placed: list[_Span] = []
    for span in sorted(_spans(model), key=lambda span: -span.size):
        rivals = [
            other for other in placed if other.first <= span.last and span.first <= other.last
        ]
        for rival in sorted(rivals, key=lambda rival: rival.offset):
            if rival.offset < span.offset + span.size:
                span.offset = max(span.offset, rival.offset + rival.size)
        placed.append(span)
    offsets = {layer: span.offset for span in placed for layer in span.layers}
    return ArenaPlan(offsets, max(span.offset + span.size for span in placed), model.alignment)


def _spans(model: Model) -> list[_Span]:
    spans: list[_Span] = []
    for index, layer in enumerate(model.layers[:-1]):
        last, residual = model.last_readers[layer], layer.residual
        # A thread reads the residual's cell and then writes that same cell, so it can overwrite it.
        in_place = (
            residual is not None
            and residual is not model.layers[index - 1]
            and model.last_readers[residual] == index
            and layer.resampling == Resampling.SAME
        )
        if in_place:
            span = next(span for span in spans if residual in span.layers)
            span.layers.append(layer)
            span.last = last
        else:
            size = int(2 * model.values_per_pixel[layer] * model.alignment**2)
            spans.append(_Span([layer], size, index, last))
    return spans
