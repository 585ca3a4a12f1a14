"""What the models that forecast SOFA scores share."""

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.task import Task

SHARPNESS = 6


def within_range(level: Tensor, maximum: Tensor) -> Tensor:
    """A soft clamp to (0, maximum]. The floor lets a reader divide a contribution by a forecast."""
    low, high = (nn.functional.softplus(x.float(), SHARPNESS) for x in (level, level - maximum))
    return (low - high).clamp(min=1e-6).minimum(maximum)


def concept_losses(forecasts: Tensor, batch: Batch, task: Task) -> tuple[Tensor, dict[str, Tensor]]:
    """The mean squared error over the assessable concepts, and each one's own.

    A window that the recording cuts short gives only a lower bound, and is no target. A loss for
    falling short of it would push those hours' forecasts up, with nothing to push back.
    """
    assert batch.concepts is not None and batch.concepts_exact is not None
    known = ~batch.concepts.isnan() & batch.concepts_exact[..., None]
    error = torch.where(known, forecasts - batch.concepts.nan_to_num(), 0)
    squared = error.square().sum((0, 1)) / known.sum((0, 1)).clamp(min=1)
    pairs = zip(task.concepts, squared, strict=True)
    terms = {f"concept/{concept.name}": term for concept, term in pairs if concept.assessable}
    return squared.sum() / max(len(terms), 1), terms
