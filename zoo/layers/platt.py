"""Platt scaling, and the small fits that calibration needs."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def minimise(
    logits: Callable[[Tensor], Tensor],
    labels: Tensor,
    parameters: int,
    penalty: Callable[[Tensor], Tensor | float] = lambda _: 0.0,
) -> Tensor:
    """The parameters, starting from zeros, whose `logits` give the labels the least log loss.

    A weak pull towards zero keeps them finite where a few validation cases separate perfectly.
    """
    with torch.inference_mode(False), torch.enable_grad():
        fitted = torch.zeros(parameters, dtype=torch.float64, requires_grad=True)
        optimizer = torch.optim.LBFGS([fitted], max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            value = nn.functional.cross_entropy(logits(fitted), labels)
            value = value + fitted.square().sum() / len(labels) + penalty(fitted)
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

    def fit(self, logits: Tensor, labels: Tensor) -> Tensor:
        scores = logits[:, -self.scores :].double()
        fitted = minimise(lambda p: _logits(scores * p[0].exp() + p[1:]), labels, 1 + self.scores)
        calibrated = _logits(scores.float() * fitted[0].exp() + fitted[1:])
        fitted = fitted.to(self.slope.device)
        self.slope *= fitted[0].exp()
        self.offset.mul_(fitted[0].exp()).add_(fitted[1:])
        return calibrated


def _logits(scores: Tensor) -> Tensor:
    return nn.functional.pad(scores, (1, 0)) if scores.shape[-1] == 1 else scores
