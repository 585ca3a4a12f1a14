"""The seam: all that training, prediction and every explainer know about a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from datamodules.batch import NO_LABEL, Batch
from datamodules.schema import Schema, Task
from zoo.hourly import HourlyEncoder


@dataclass
class Output:
    """Tensors are [case, step, ...], or [case, ...] for a single step."""

    logits: Tensor
    """[..., class] whose softmax is the probabilities."""
    concepts: Tensor | None = None
    relevance: Tensor | None = None

    @property
    def probabilities(self) -> Tensor:
        return self.logits.float().softmax(-1)


def last_step(values: Tensor, lengths: Tensor) -> Tensor:
    """[case, step, ...] -> [case, ...] at each case's own last step, never at its padding."""
    return values[torch.arange(len(values), device=values.device), lengths - 1]


class Model(nn.Module, ABC):
    """raw batch -> `encoder` -> channels -> `states` -> `head` -> `Output`.

    A subclass in `zoo/<name>.py` takes the schema and its settings, and first passes `locals()` on
    to here, so that it can be rebuilt from its saved folder.
    """

    differentiable: ClassVar[bool] = True
    reads_history: ClassVar[bool] = True
    """False if the output at a step depends on that step's channels alone."""
    forecasts_concepts: ClassVar[bool] = False
    latent_layer: ClassVar[str] = "encoder"
    """The submodule whose output is projected by default."""

    encoder: HourlyEncoder
    threshold: Tensor
    """The probability of the event from which it is the predicted class."""

    def __init__(self, schema: Schema, settings: dict[str, Any]) -> None:
        super().__init__()
        self.schema = schema
        self.settings = {
            name: value
            for name, value in settings.items()
            if name not in ("self", "schema", "__class__")
        }
        self.register_buffer("threshold", torch.tensor(0.5))

    def states(self, channels: Tensor, lengths: Tensor) -> Tensor:
        """[case, step, channel] -> [case, step, state]. No step may read a later one."""
        return channels

    @abstractmethod
    def head(self, states: Tensor, channels: Tensor) -> Output:
        """[..., state] and [..., channel] of the same steps -> the calibrated output."""

    @abstractmethod
    def calibrate(self, logits: Tensor, labels: Tensor) -> None:
        """Fit the probabilities to held-out `labels` [row], given the present [row, class]."""

    def forward(self, batch: Batch) -> Output:
        """The output at every step."""
        channels = self.encoder(batch)
        return self.head(self.states(channels, batch.lengths), channels)

    def final(self, channels: Tensor, lengths: Tensor) -> Output:
        """The output at each case's last step, from embedded inputs."""
        states = self.states(channels, lengths)
        return self.head(last_step(states, lengths), last_step(channels, lengths))

    def losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        """`loss` is minimised, and picks the best epoch. Its parts, if any, are only logged."""
        return {"loss": outcome_loss(output.logits, batch, self.schema.task)}

    def decide(self, probabilities: Tensor) -> Tensor:
        """The predicted class."""
        if probabilities.shape[-1] == 2:
            return (probabilities[..., 1] >= self.threshold).long()
        return probabilities.argmax(-1)

    @property
    def device(self) -> torch.device:
        return self.threshold.device

    @property
    def name(self) -> str:
        return type(self).__module__.removeprefix("zoo.")


def step_weights(batch: Batch, task: Task) -> Tensor:
    """[case, step] each prediction's share of the loss.

    If only the last step is scored, later steps count for more, and the early ones still train.
    """
    assert batch.labels is not None
    weights = (batch.labels != NO_LABEL).float()
    if task.headline == "last":
        steps = torch.arange(1, weights.shape[1] + 1, device=weights.device)
        weights = weights * (steps / batch.lengths[:, None]) ** 2
    return weights / weights.sum()


def outcome_loss(logits: Tensor, batch: Batch, task: Task) -> Tensor:
    assert batch.labels is not None
    each = nn.functional.cross_entropy(
        logits.flatten(0, 1), batch.labels.flatten(), ignore_index=NO_LABEL, reduction="none"
    )
    return (each * step_weights(batch, task).flatten()).sum()
