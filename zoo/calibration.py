"""Calibration and the decision threshold, from validation patients alone."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from datamodules.batch import NO_LABEL, Batch
from zoo.model import Model, last_step


def minimise(logits: Callable[[Tensor], Tensor], labels: Tensor, parameters: int) -> Tensor:
    """The parameters, starting from zeros, whose `logits` give the labels the least log loss.

    A weak pull towards zero keeps them finite where a few validation cases separate perfectly.
    """
    with torch.inference_mode(False), torch.enable_grad():
        fitted = torch.zeros(parameters, dtype=torch.float64, requires_grad=True)
        optimizer = torch.optim.LBFGS([fitted], max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            value = nn.functional.cross_entropy(logits(fitted), labels)
            value = value + fitted.square().sum() / len(labels)
            value.backward()
            return value

        optimizer.step(loss)
    return fitted.detach().float()


class Platt(nn.Module):
    """scores -> logits, by a positive slope and an offset for each class.

    Two classes have one score, the log-odds of the second.
    """

    slope: Tensor
    offset: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.scores = 1 if classes == 2 else classes
        self.register_buffer("slope", torch.ones(()))
        self.register_buffer("offset", torch.zeros(self.scores))

    def forward(self, scores: Tensor) -> Tensor:
        return _logits(scores * self.slope + self.offset)

    def fit(self, logits: Tensor, labels: Tensor) -> None:
        scores = logits[:, -self.scores :].double()
        fitted = minimise(lambda p: _logits(scores * p[0].exp() + p[1:]), labels, 1 + self.scores)
        fitted = fitted.to(self.slope.device)
        self.slope *= fitted[0].exp()
        self.offset.mul_(fitted[0].exp()).add_(fitted[1:])


def _logits(scores: Tensor) -> Tensor:
    return nn.functional.pad(scores, (1, 0)) if scores.shape[-1] == 1 else scores


def headline(model: Model, values: Tensor, batch: Batch) -> Tensor:
    """[case, step, ...] -> [row, ...] of the steps that the task's scores are about."""
    task = model.schema.task
    if not task.hourly:
        return values[:, 0]
    return last_step(values, batch.lengths) if task.headline == "last" else values[batch.valid]


@torch.no_grad()
def calibrate(model: Model, batches: Callable[[], Iterable[Batch]]) -> None:
    """Calibrate on every labelled step, then choose the threshold with the best headline F1."""

    def collect(choose: Callable[[Tensor, Batch], Tensor]) -> tuple[Tensor, Tensor]:
        logits, labels = [], []
        for batch in (batch.to(model.device) for batch in batches()):
            assert batch.labels is not None
            logits.append(choose(model(batch).logits, batch).cpu())
            labels.append(choose(batch.labels, batch).cpu())
        return torch.cat(logits), torch.cat(labels)

    model.eval()
    model.calibrate(*collect(lambda values, batch: values[batch.labels != NO_LABEL]))
    if len(model.schema.task.classes) == 2:
        logits, labels = collect(lambda values, batch: headline(model, values, batch))
        model.threshold.fill_(best_threshold(logits.softmax(-1)[:, 1], labels))


def best_threshold(risks: Tensor, labels: Tensor) -> float:
    """Midway between the last risk that the best F1 flags and the next lower one."""
    ranked, order = risks.sort(descending=True)
    f1 = 2 * labels[order].cumsum(0) / (labels.sum() + torch.arange(1, len(ranked) + 1))
    following = torch.cat([ranked[1:], ranked.new_zeros(1)])
    best = f1.masked_fill(following == ranked, -1).argmax()
    return float(ranked[best] + following[best]) / 2
