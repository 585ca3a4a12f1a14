"""Integrated Gradients (Sundararajan et al. 2017), by Captum.

attribution = (x - x0) * mean of the gradient along the line from x0 to x

The line stays straight under the model's affine first layer, so it is walked behind that layer, and
only the mean gradient is taken back through it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from datamodules.core.task import last_step
from explain.attribution import Attribution
from explain.methods.base import Method
from explain.players.base import Players
from explain.question import Question
from zoo.core.model import Model

STEPS = 6
"""Gauss-Legendre points on each piece of the line."""
MOST_ROUNDS = 40
MOST_PIECES = 256
ROUNDING = 2e-7
"""Below this, float32 cannot tell whether attributions add up."""


@dataclass
class IntegratedGradients(Method):
    """Each case's steps are refined until its attributions add up to within `tolerance`."""

    name = "ig"
    tolerance: float = 0.01

    def refusal(self, model: Model, question: Question) -> str | None:
        return None if model.differentiable else "it has no gradients"

    def attribute(self, parts: list[Players], seed: int) -> list[Attribution]:
        gaps = [players.ends.diff()[:, 0] for players in parts]
        # The parts can cancel, and their sum must meet the tolerance too.
        share = torch.stack(gaps).sum(0).abs() / len(gaps)
        results = []
        for players, gap in zip(parts, gaps, strict=True):
            rounding = ROUNDING * players.ends.abs().amax(1).clamp(min=1)
            allowed = (self.tolerance * torch.minimum(gap.abs(), share)).clamp(min=rounding)
            slopes, used = Lines(players).refine(allowed)
            found = players.completed(players.from_slopes(slopes, players.forward.scale))
            results.append(
                replace(found, total=gap, start=players.ends[:, 0], quality={"steps": used})
            )
        return results


class Pieces(NamedTuple):
    """Stretches of the cases' lines, from `start` to `start + width`, each integrated alone."""

    case: Tensor
    start: Tensor
    width: Tensor
    ends: Tensor
    """[piece, 2] the target at both ends."""
    error: Tensor
    projected: Tensor
    """[piece, step, unit] the mean gradient, times the width."""
    last: Tensor
    """[piece, channel] the same for the channels that the head reads itself."""

    def where(self, chosen: Tensor) -> Pieces:
        return Pieces(*(field[chosen] for field in self))


class Lines:
    def __init__(self, players: Players) -> None:
        self.players = players
        self.absent, self.present = self._behind(players.absent), self._behind(players.present)

    def _behind(self, channels: Tensor) -> tuple[Tensor, Tensor]:
        return self.players.model.project(channels), last_step(channels, self.players.lengths)

    def refine(self, allowed: Tensor) -> tuple[Tensor, Tensor]:
        """Halve each case's worst pieces, so steps go where the estimate bends and nowhere else."""
        players = self.players
        case = players.active.any(1).nonzero()[:, 0]
        whole = torch.ones_like(allowed[case])
        pieces = self._integrate(case, whole * 0, whole, players.embedded_ends[case])
        for _ in range(MOST_ROUNDS):
            size, none = pieces.error.abs(), torch.zeros_like(allowed)
            failing = none.index_add(0, pieces.case, pieces.error).abs() > allowed
            worst = none.scatter_reduce(0, pieces.case, size, "amax")
            count = pieces.case.bincount(minlength=len(allowed))
            split = (failing & (count < MOST_PIECES))[pieces.case] & (
                size >= worst[pieces.case] / 2
            )
            if not split.any():
                break
            case, start, width, ends = pieces.where(split)[:4]
            middle = players.forward.projected(
                *self._at(case, start + width / 2), players.lengths[case], case
            )
            halves = self._integrate(
                case.repeat(2),
                torch.cat([start, start + width / 2]),
                width.repeat(2) / 2,
                torch.stack(
                    [torch.cat([ends[:, 0], middle]), torch.cat([middle, ends[:, 1]])], dim=1
                ),
            )
            pieces = Pieces(*map(torch.cat, zip(pieces.where(~split), halves, strict=True)))
        parts = zip(self.present, (pieces.projected, pieces.last), strict=True)
        means = tuple(torch.zeros_like(x).index_add_(0, pieces.case, own) for x, own in parts)
        slopes = torch.autograd.functional.vjp(self._behind, players.present, means)[1]
        return slopes, STEPS * pieces.case.bincount(minlength=len(allowed))

    def _at(self, case: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        """Points on the cases' lines, trimmed to the longest of them."""
        steps, absent, present = self.players.lengths[case].max(), self.absent, self.present
        projected = absent[0][case, :steps].lerp(present[0][case, :steps], position[:, None, None])
        return projected, absent[1][case].lerp(present[1][case], position[:, None])

    def _target(self, projected: Tensor, last: Tensor, lengths: Tensor, cases: Tensor) -> Tensor:
        # Captum needs both inputs in the graph, though a model may read only one.
        unused = 0 * (last[:, 0] + projected[:, 0, 0])
        return self.players.forward.projected(projected, last, lengths, cases) + unused

    def _integrate(self, case: Tensor, start: Tensor, width: Tensor, ends: Tensor) -> Pieces:
        from captum.attr import IntegratedGradients as Integrator

        players, error = self.players, -ends.diff()[:, 0]
        integrator = Integrator(self._target, multiply_by_inputs=False)
        projected, last = (x.new_zeros((len(case), *x.shape[1:])) for x in self.present)
        rest = players.lengths[case].argsort(descending=True, stable=True)
        while len(rest):
            size = max(1, players.rows_per_chunk(int(players.lengths[case[rest[0]]])) // STEPS)
            chunk, rest = rest[:size], rest[size:]
            low, high = (self._at(case[chunk], x[chunk]) for x in (start, start + width))
            found = integrator.attribute(
                tuple(x.requires_grad_() for x in high),
                low,
                additional_forward_args=(players.lengths[case[chunk]], case[chunk]),
                n_steps=STEPS,
            )
            for slope, a, b in zip(found, low, high, strict=True):
                error[chunk] += (slope.float() * (b - a)).flatten(1).sum(1)
            projected[chunk, : low[0].shape[1]] = found[0].float() * width[chunk, None, None]
            last[chunk] = found[1].float() * width[chunk, None]
        return Pieces(case, start, width, ends, error, projected, last)
