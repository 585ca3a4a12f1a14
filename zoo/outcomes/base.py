"""All that the rest of the code may ask about an outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from datamodules.core.task import Task

if TYPE_CHECKING:
    from zoo.outcomes.resampling import Scorer, Units


class HeldOut(NamedTuple):
    """Uncalibrated predictions for cases that the model was not fitted on."""

    logits: Tensor
    labels: Tensor
    scored: Tensor
    """[row] whether the task's scores are about this row."""


class Outcome(nn.Module, ABC):
    """A model's `width` scores -> its calibrated logits -> the estimates that users read.

    What concerns tables and words needs no calibration, so a new instance serves for those.
    """

    headline: ClassVar[str]
    """The score by which models are compared. Higher is better."""
    scale: str
    link_scale: str
    """What the estimates and the logits are, in words."""
    slope: Tensor
    offset: Tensor

    def __init__(self, task: Task, width: int) -> None:
        super().__init__()
        self.task, self.width = task, width
        self.register_buffer("slope", torch.ones(()))
        self.register_buffer("offset", torch.zeros(width))

    @property
    def operating_point(self) -> float | None:
        """The estimate from which an alarm is raised, if there are alarms."""
        return None

    def output_layer(self, inputs: int) -> nn.Linear:
        return nn.Linear(inputs, self.width)

    def forward(self, scores: Tensor) -> Tensor:
        return scores * self.slope + self.offset

    def from_votes(self, votes: Tensor) -> Tensor:
        """The mean of a forest's leaves -> scores."""
        return votes

    @abstractmethod
    def estimates(self, logits: Tensor) -> Tensor:
        """[..., column] on `scale`."""

    @abstractmethod
    def explained(self, logits: Tensor) -> Tensor:
        """[case] the column that explanations are about."""

    @abstractmethod
    def link(self, logits: Tensor) -> Tensor:
        """[..., column] each estimate on a scale with no bounds."""

    @abstractmethod
    def decide(self, estimates: Tensor) -> Tensor:
        """[...] a position in the task's classes."""

    @abstractmethod
    def losses(self, logits: Tensor, labels: Tensor, smoothing: float = 0) -> Tensor:
        """[row] from `logits` [row, column]."""

    @abstractmethod
    def calibrate(self, held: HeldOut) -> Tensor:
        """Fit `slope` and `offset`, and return the new logits."""

    @abstractmethod
    def validate(self, held: HeldOut) -> dict[str, float]:
        """Settle what else needs calibrated predictions, and return their scores."""

    @abstractmethod
    def columns(self, logits: Tensor, labels: Tensor | None) -> dict[str, Any]:
        """Of the prediction table."""

    @abstractmethod
    def ranking(self, table: pd.DataFrame) -> pd.Series:
        """The estimate that stands for each row of a prediction table."""

    @abstractmethod
    def notable(self, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """The few rows that a reader should see first, by the reason."""

    @abstractmethod
    def scorer(self, rows: pd.DataFrame, units: Units) -> Scorer: ...

    def scores(self, rows: pd.DataFrame) -> dict[str, float]:
        """With no intervals."""
        from zoo.outcomes.resampling import Units

        with np.errstate(invalid="ignore", divide="ignore"):
            found = self.scorer(rows, Units(pd.Series(0, rows.index)))(np.ones((1, 1)))
        return {name: float(values[0]) for name, values in found.items()}

    @abstractmethod
    def support(self, rows: pd.DataFrame, patients: pd.Series) -> int:
        """How many patients the scores rest on, counting those of the scarcest sort."""

    @abstractmethod
    def subject(self, name: str) -> str:
        """What a sentence says is raised or lowered, when the column `name` is explained."""

    def _rescale(self, slope: Tensor, offset: Tensor) -> None:
        self.slope *= slope.to(self.slope)
        self.offset.mul_(slope.to(self.slope)).add_(offset.to(self.slope))


def minimise(loss: Callable[[Tensor], Tensor], parameters: int, rows: int) -> Tensor:
    """The parameters, starting from zeros, with the least `loss`, which is a mean over `rows`.

    A weak pull towards zero keeps them finite where a few validation cases separate perfectly.
    """
    with torch.inference_mode(False), torch.enable_grad():
        fitted = torch.zeros(parameters, dtype=torch.float64, requires_grad=True)
        optimizer = torch.optim.LBFGS([fitted], max_iter=50, line_search_fn="strong_wolfe")

        def step() -> Tensor:
            optimizer.zero_grad()
            value = loss(fitted) + fitted.square().sum() / rows
            value.backward()
            return value

        optimizer.step(step)
    return fitted.detach().float()
