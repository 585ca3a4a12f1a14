"""Calibration, from validation patients alone."""

from collections.abc import Iterable

import torch

from datamodules.core.batch import Batch
from zoo.core.model import Model
from zoo.outcomes.base import HeldOut


@torch.no_grad()
def held_out(model: Model, batches: Iterable[Batch]) -> list[HeldOut]:
    model.eval()
    parts = []
    for batch in (batch.to(model.device) for batch in batches):
        assert batch.labels is not None
        rows, scored = model.task.calibrated_on(batch.labels, batch.lengths)
        found = model(batch).logits.float(), batch.labels, scored, batch.numbers
        parts.append(HeldOut(*(values[rows].cpu() for values in found)))
    return parts


def calibrate(model: Model, parts: Iterable[HeldOut]) -> dict[str, float]:
    """Calibrate on every row, and return the scores of those that the task is scored on."""
    held = HeldOut(*map(torch.cat, zip(*parts, strict=True)))
    held = held._replace(logits=model.calibrate(held))
    return model.outcome.validate(HeldOut(*(values[held.scored] for values in held)))
