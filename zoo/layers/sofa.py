"""What the models that explain themselves by organ share."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from datamodules.core.task import Task
from zoo.encoders.base import Encoder

SHARPNESS = 6


def check_yes_or_no(task: Task, name: str) -> None:
    if task.target_type != "classes" or len(task.classes) != 2:
        raise InputError(
            f"model={name} divides the risk of a yes/no outcome among the organs, and "
            f"'{task.outcome}' is no such outcome. Use model=lstm or model=boosting."
        )


def organ_places(schema: Schema) -> list[int]:
    """[feature] its organ's position among the concepts, or their number for all other findings.

    The variables of an organ that cannot be assessed go with the others.
    """
    concepts = schema.task.concepts
    place = {concept.name: k for k, concept in enumerate(concepts) if concept.assessable}
    return [place.get(feature.organ or "", len(concepts)) for feature in schema.features]


def reference_stay(encoder: Encoder, batch: Batch) -> Batch:
    """One stay with typical values at the usual hours, as long as the batch's longest."""
    return encoder.baselines(replace(batch[:1], lengths=batch.lengths.amax(0, keepdim=True)))[-1]


def with_reference(encoder: Encoder, batch: Batch) -> Batch:
    """The inputs with the reference stay after them, so that one pass of training serves both."""
    usual, parts = reference_stay(encoder, batch), ("index", "static", "series", "lengths")
    return Batch(*(torch.cat([getattr(batch, part), getattr(usual, part)]) for part in parts))


def within_range(level: Tensor, maximum: Tensor) -> Tensor:
    """A soft clamp to (0, maximum]. The floor lets a reader divide a contribution by a forecast."""
    low, high = (nn.functional.softplus(x.float(), SHARPNESS) for x in (level, level - maximum))
    return (low - high).clamp(min=1e-6).minimum(maximum)


def log_losses(log_odds: Tensor, targets: Tensor) -> Tensor:
    """Each prediction's own. A target may lie between 0 and 1."""
    return nn.functional.softplus(log_odds) - log_odds * targets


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
