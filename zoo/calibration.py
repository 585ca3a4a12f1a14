"""Calibration and the decision threshold, from validation patients alone."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.task import NO_LABEL
from zoo.core.model import Model

LATE = 0.75
UTILITY_THRESHOLD = 0.05 / (0.05 + 1.5)
"""Where alarming breaks even: a false alarm costs 0.05, and a true one earns 1.5 on average."""


class HeldOut(NamedTuple):
    """Uncalibrated predictions for cases that the model was not fitted on."""

    logits: Tensor
    labels: Tensor
    headline: Tensor
    """[row] whether the task's scores are about this row."""


@torch.no_grad()
def held_out(model: Model, batches: Iterable[Batch]) -> list[HeldOut]:
    model.eval()
    parts = []
    for batch in (batch.to(model.device) for batch in batches):
        assert batch.labels is not None
        rows = headline = batch.labels != NO_LABEL
        if model.schema.task.headline == "last":
            # The last hour alone is too little to calibrate on, and the first are too unlike it.
            headline = rows.cumsum(1) == batch.lengths[:, None]
            rows = rows & (rows.cumsum(1) > LATE * batch.lengths[:, None])
        found = model(batch).logits.float(), batch.labels, headline
        parts.append(HeldOut(*(values[rows].cpu() for values in found)))
    return parts


def calibrate(model: Model, parts: Iterable[HeldOut]) -> dict[str, float]:
    """Calibrate on every row. The headline rows choose the threshold, and are scored."""
    logits, labels, headline = map(torch.cat, zip(*parts, strict=True))
    logits, labels = model.calibrate(logits, labels)[headline], labels[headline]
    if model.schema.task.utility:
        model.threshold.fill_(UTILITY_THRESHOLD)
    elif logits.shape[1] == 2:
        # Calibrated risks stand in for the labels, whose noise would move the threshold about.
        risks = logits.softmax(-1)[:, 1]
        model.threshold.fill_(best_threshold(risks, risks))
    predicted = model.decide(logits.softmax(-1).to(model.device)).cpu()
    return {
        "auroc": auroc(logits.softmax(-1), labels),
        "accuracy": float((predicted == labels).float().mean()),
        "log_loss": float(nn.functional.cross_entropy(logits, labels)),
    }


def auroc(probabilities: Tensor, labels: Tensor) -> float:
    """Of the event, or the mean over classes of each against the rest."""
    from torchmetrics.functional.classification import binary_auroc

    classes = [1] if probabilities.shape[1] == 2 else labels.unique().tolist()
    return sum(float(binary_auroc(probabilities[:, c], labels == c)) for c in classes) / len(
        classes
    )


def best_threshold(risks: Tensor, labels: Tensor) -> float:
    """Midway between the last risk that the best F1 flags and the next lower one."""
    ranked, order = risks.sort(descending=True)
    f1 = 2 * labels[order].cumsum(0) / (labels.sum() + torch.arange(1, len(ranked) + 1))
    following = torch.cat([ranked[1:], ranked.new_zeros(1)])
    best = f1.masked_fill(following == ranked, -1).argmax()
    return float(ranked[best] + following[best]) / 2
