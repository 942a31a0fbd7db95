"""What every training run shares: its steps, its schedule and its checkpoints."""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import torch

from denoise.models.description import Description
from training.clipping import clip_samples
from training.network import Network, export
from training.optimiser import Optimiser
from training.recipe import Recipe

_CHECKPOINT_SECONDS = 60
_REPORTS = 5
# Rounded weights flip to and fro with every step. That noise costs quality, but it slows the growth
# of features under clipping. So only a run that clips has it, and only for this share of its time.
_NOISY_SHARE = 0.7
_ROUNDED_SHARE = 0.015  # at the end of every run, once the rate is too low to flip many
_MOMENT_STEPS = 2  # whose batches show the rounding what each layer is given


class Source(Protocol):
    """A pool of examples on the device."""

    refreshes_to_fill: int  # it may also set `captures_refresh` to False, to run uncaptured

    def refresh(self) -> None:
        """Replace `recipe.fresh` of the examples with new ones."""


def as_graph(work: Callable[[], None], device: torch.device, tune: bool) -> Callable[[], None]:
    """On CUDA, capture `work` so that one launch replays it. `tune` has cuDNN time its choices."""
    if device.type != "cuda":
        return work
    torch.backends.cudnn.benchmark = tune
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):  # plans, workspaces and constants are made outside the capture
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        work()
    torch.backends.cudnn.benchmark = False
    return graph.replay


def schedule(recipe: Recipe, steps: int, seconds: float) -> float:
    """The learning rate's factor: up over the first steps, level, then down to zero."""
    left = (1 - seconds / recipe.seconds) / recipe.decay_share
    return max(0.0, min(1.0, (steps + 1) / (recipe.warmup_steps + 1), left))


def working_type(recipe: Recipe, device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "cpu" else getattr(torch, recipe.precision)


class Loop:
    """Trains `net` on `examples`. A subclass says what one step is."""

    optimiser_type = Optimiser

    def __init__(
        self, net: Network, examples: Source, recipe: Recipe, device: torch.device
    ) -> None:
        self.net, self.examples, self.recipe, self.device = net, examples, recipe, device
        self.optimiser = self.optimiser_type(net, recipe, device, working_type(recipe, device))
        net.fp8_share = recipe.fp8_share
        if recipe.clip:
            clip_samples(net, recipe.clip)
        self.recent_loss = torch.zeros((), device=device)
        self.steps, self.seconds = 0, 0.0

    def step(self) -> None:
        raise NotImplementedError

    def _note(self, loss: torch.Tensor) -> None:
        self.recent_loss.lerp_(loss.detach().nan_to_num(1.0, 1.0), 0.01)

    def _captured_step(self) -> Callable[[], None]:
        return as_graph(self.step, self.device, tune=True)

    def export(self, path: Path, command: str) -> None:
        export(self.net, path, command)

    def save(self, path: Path) -> None:
        checkpoint = {
            "format_version": 2,
            "description": self.net.description.to_json(),
            "recipe": asdict(self.recipe),
            "steps": self.steps,
            "seconds": self.seconds,
            "optimiser": self.optimiser.state(),
        }
        partial = path.with_name(path.name + ".partial")
        torch.save(checkpoint, partial)
        partial.replace(path)

    def resume(self, path: Path) -> None:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        if (tier := checkpoint["recipe"]["tier"]) != self.recipe.tier:
            raise ValueError(f"{path}: a checkpoint of the tier {tier}, not {self.recipe.tier}")
        self._take_description(checkpoint)
        self.optimiser.load_state(checkpoint["optimiser"])
        self.steps, self.seconds = checkpoint["steps"], checkpoint["seconds"]
        torch.manual_seed(self.recipe.seed + self.steps)  # not the same examples over again

    def _take_description(self, checkpoint: dict[str, Any]) -> None:
        stored = checkpoint.get("description")
        if not stored or Description.from_json(stored) != self.net.description:
            raise ValueError("the checkpoint is of another model")

    def run(self, checkpoint: Path | None = None) -> None:
        """Train until the recipe's time is spent, saving to `checkpoint` now and then."""
        recipe, entered = self.recipe, time.perf_counter()
        refresh: Callable[[], None] = self.examples.refresh
        if getattr(self.examples, "captures_refresh", True):
            refresh = as_graph(refresh, self.device, tune=False)
        for _ in range(self.examples.refreshes_to_fill):
            refresh()
        self.optimiser.rate.zero_()  # the runs before a capture must not move the weights
        step = self._captured_step()
        print(f"  set up in {time.perf_counter() - entered:.1f} s", flush=True)

        steps_per_refresh = max(1, round(recipe.reuse * recipe.fresh / recipe.batch))
        origin = time.perf_counter() - self.seconds
        saved = reported = self.seconds
        first = realigned = self.steps
        is_rounded = False
        while self.seconds < recipe.seconds:
            refresh()
            is_noisy = recipe.clip > 0 and self.seconds < _NOISY_SHARE * recipe.seconds
            self.optimiser.rounds.fill_(is_rounded or is_noisy)
            for _ in range(steps_per_refresh):
                self.optimiser.rate.fill_(schedule(recipe, self.steps, self.seconds))
                self.steps += 1
                step()
            if self.steps - realigned >= min(recipe.realign_every, realigned - first):
                realigned = self.steps
                self.optimiser.realign()
            recent_loss = self.recent_loss.item()  # waits for the device, so the clock is true
            self.seconds = time.perf_counter() - origin
            if self.optimiser.has_diverged():
                raise ValueError(
                    f"training diverged by step {self.steps}: lower muon_rate, or set clip=0"
                )
            if self.seconds >= (1 - _ROUNDED_SHARE) * recipe.seconds and not is_rounded:
                self.optimiser.start_rounding(self._idle_steps)
                is_rounded = True
                origin = time.perf_counter() - self.seconds
            finished = self.seconds >= recipe.seconds
            if finished or self.seconds - reported >= recipe.seconds / _REPORTS:
                reported = self.seconds
                self._report(recent_loss)
            if checkpoint and (finished or self.seconds - saved >= _CHECKPOINT_SECONDS):
                saved = self.seconds
                self.save(checkpoint)

    def _idle_steps(self) -> None:
        self.optimiser.rate.zero_()
        for _ in range(_MOMENT_STEPS):
            self.step()

    def _report(self, recent_loss: float) -> None:
        pixels = self.steps * self.recipe.batch * self.recipe.patch**2
        print(
            f"  {self.seconds:.0f} s: {self.steps} steps, {pixels / self.seconds / 1e6:.1f} Mpx/s,"
            f" loss {recent_loss:.5f}, {self.optimiser.overflows.item():.0f} overflows,"
            f" loss scale {self.optimiser.loss_scale.item():.0f}",
            flush=True,
        )
