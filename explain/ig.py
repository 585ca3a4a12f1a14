"""Integrated Gradients (Sundararajan et al. 2017), by Captum.

attribution = (x - x0) * mean of the gradient along the line from x0 to x
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from explain.contrast import Attribution, Contrast
from explain.method import Method, Question
from zoo.model import Model

FIRST_STEPS = 4
MOST_STEPS = 1024
ROUNDING = 2e-7
"""Below this, float32 cannot tell whether attributions add up."""


@dataclass
class IntegratedGradients(Method):
    """Each case's steps double until its attributions add up to within `tolerance`."""

    name = "ig"
    tolerance: float = 0.01

    def refusal(self, model: Model, question: Question) -> str | None:
        return None if model.differentiable else "it has no gradients"

    def attribute(self, contrasts: list[Contrast], seed: int) -> list[Attribution]:
        gaps = [contrast.ends.diff()[:, 0] for contrast in contrasts]
        # The parts can cancel, and their sum must meet the tolerance too.
        share = torch.stack(gaps).sum(0).abs() / len(gaps)
        results = []
        for contrast, gap in zip(contrasts, gaps, strict=True):
            allowed = (self.tolerance * torch.minimum(gap.abs(), share)).clamp(min=ROUNDING)
            slopes, used = _refine(contrast, gap, allowed)
            features, cells = contrast.from_slopes(slopes)
            scale = contrast.target.scale
            results.append(Attribution(features, scale, cells, total=gap, quality={"steps": used}))
        return results


def _refine(contrast: Contrast, gap: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
    from captum.attr import IntegratedGradients as Integrator

    integrator = Integrator(contrast.evaluate, multiply_by_inputs=False)
    slopes, used = torch.zeros_like(contrast.present), torch.zeros_like(gap)
    difference = contrast.present - contrast.absent
    longest_first = contrast.lengths.argsort(descending=True, stable=True)
    pending, steps = longest_first[contrast.players.any(1)[longest_first]], FIRST_STEPS
    while len(pending) and steps <= MOST_STEPS:
        rest = pending
        while len(rest):
            length = int(contrast.lengths[rest[0]])
            rows = contrast.rows_per_chunk(length)
            cases, rest = rest[: max(1, rows // steps)], rest[max(1, rows // steps) :]
            slopes[cases, :length] = integrator.attribute(
                contrast.present[cases, :length].requires_grad_(),
                contrast.absent[cases, :length],
                additional_forward_args=(contrast.lengths[cases], cases),
                n_steps=steps,
                internal_batch_size=rows if steps > rows else None,
            ).float()
        used[pending] = steps
        error = (slopes[pending] * difference[pending]).sum((1, 2)) - gap[pending]
        pending, steps = pending[error.abs() > allowed[pending]], steps * 2
    return slopes, used
