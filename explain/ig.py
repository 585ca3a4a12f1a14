"""Integrated Gradients (Sundararajan et al. 2017), by Captum.

attribution = (x - x0) * mean of the gradient along the line from x0 to x
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from explain.contrast import Attribution, Contrast
from explain.method import Method
from explain.question import Question
from zoo.model import Model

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

    def attribute(self, contrasts: list[Contrast], seed: int) -> list[Attribution]:
        gaps = [contrast.embedded_ends.diff()[:, 0] for contrast in contrasts]
        # The parts can cancel, and their sum must meet the tolerance too.
        share = torch.stack(gaps).sum(0).abs() / len(gaps)
        results = []
        for contrast, gap in zip(contrasts, gaps, strict=True):
            allowed = (self.tolerance * torch.minimum(gap.abs(), share)).clamp(min=ROUNDING)
            slopes, used = _refine(contrast, allowed)
            found = contrast.from_slopes(slopes, contrast.target.scale)
            results.append(replace(found, total=gap, quality={"steps": used}))
        return results


class Pieces(NamedTuple):
    """Stretches of the cases' lines, from `start` to `start + width`, each integrated alone."""

    case: Tensor
    start: Tensor
    width: Tensor
    ends: Tensor
    """[piece, 2] the target at both ends."""
    slopes: Tensor
    """[piece, step, channel] the mean gradient, times the width."""
    error: Tensor

    def where(self, chosen: Tensor) -> "Pieces":
        return Pieces(*(field[chosen] for field in self))


def _refine(contrast: Contrast, allowed: Tensor) -> tuple[Tensor, Tensor]:
    """Halve each case's worst pieces, so steps go where the estimate bends and nowhere else."""
    case = contrast.players.any(1).nonzero()[:, 0]
    whole = torch.ones_like(allowed[case])
    pieces = _integrate(contrast, case, whole * 0, whole, contrast.embedded_ends[case])
    for _ in range(MOST_ROUNDS):
        size, none = pieces.error.abs(), torch.zeros_like(allowed)
        failing = none.index_add(0, pieces.case, pieces.error).abs() > allowed
        worst = none.scatter_reduce(0, pieces.case, size, "amax")
        count = pieces.case.bincount(minlength=len(allowed))
        split = (failing & (count < MOST_PIECES))[pieces.case] & (size >= worst[pieces.case] / 2)
        if not split.any():
            break
        case, start, width, ends = pieces.where(split)[:4]
        middle = contrast.evaluate(*_along(contrast, case, start + width / 2), case)
        halves = _integrate(
            contrast,
            case.repeat(2),
            torch.cat([start, start + width / 2]),
            width.repeat(2) / 2,
            torch.stack([torch.cat([ends[:, 0], middle]), torch.cat([middle, ends[:, 1]])], dim=1),
        )
        pieces = Pieces(*map(torch.cat, zip(pieces.where(~split), halves, strict=True)))
    slopes = torch.zeros_like(contrast.present).index_add_(0, pieces.case, pieces.slopes)
    return slopes, STEPS * pieces.case.bincount(minlength=len(allowed))


def _along(contrast: Contrast, case: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
    """Points on the cases' lines, trimmed to the longest of them, and their lengths."""
    lengths = contrast.lengths[case]
    absent, present = (x[case, : lengths.max()] for x in (contrast.absent, contrast.present))
    return absent.lerp(present, position[:, None, None]), lengths


def _integrate(
    contrast: Contrast, case: Tensor, start: Tensor, width: Tensor, ends: Tensor
) -> Pieces:
    from captum.attr import IntegratedGradients as Integrator

    integrator = Integrator(contrast.evaluate, multiply_by_inputs=False)
    slopes = contrast.present.new_zeros((len(case), *contrast.present.shape[1:]))
    error = -ends.diff()[:, 0]
    rest = contrast.lengths[case].argsort(descending=True, stable=True)
    while len(rest):
        size = max(1, contrast.rows_per_chunk(int(contrast.lengths[case[rest[0]]])) // STEPS)
        chunk, rest = rest[:size], rest[size:]
        low, lengths = _along(contrast, case[chunk], start[chunk])
        high, _ = _along(contrast, case[chunk], start[chunk] + width[chunk])
        found = integrator.attribute(
            high.requires_grad_(),
            low,
            additional_forward_args=(lengths, case[chunk]),
            n_steps=STEPS,
        ).float()
        error[chunk] += (found * (high - low)).sum((1, 2))
        slopes[chunk, : low.shape[1]] = found * width[chunk, None, None]
    return Pieces(case, start, width, ends, slopes, error)
