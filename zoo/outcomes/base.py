"""All that the rest of the code may ask about an outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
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
    values: Tensor = torch.zeros(0)


class Outcome(nn.Module, ABC):
    """A model's `width` scores -> its calibrated logits -> the estimates that users read.

    What concerns tables and words needs no calibration, so a new instance serves for those.
    """

    headline: ClassVar[str]
    """The score by which models are compared. Higher is better."""
    scale: str
    link_scale: str
    """What the estimates and the logits are, in words."""
    vote_scale: ClassVar[str | None] = None
    """What a forest's leaves hold, if they are not on `link_scale`."""
    names: tuple[str, ...]
    """Of the columns."""
    decisions: tuple[str, ...]
    """What `decide` chooses among, in words."""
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

    def explained(self, logits: Tensor) -> Tensor:
        """[case] the column that explanations are about."""
        return logits.argmax(-1)

    def link(self, logits: Tensor) -> Tensor:
        """[..., column] each estimate on a scale with no bounds."""
        return logits

    def leanings(self, logits: Tensor) -> Tensor:
        """[..., decision] how strongly the logits speak for each."""
        return torch.cat([-logits, logits], -1)

    @abstractmethod
    def decide(self, estimates: Tensor) -> Tensor:
        """[...] a position in `decisions`, for views that need cases in groups."""

    @abstractmethod
    def losses(
        self, logits: Tensor, labels: Tensor, values: Tensor, smoothing: float = 0
    ) -> Tensor:
        """[row] from `logits` [row, column]."""

    def targets(self, labels: np.ndarray, values: np.ndarray) -> np.ndarray:
        """[row, ...] what an estimator is fitted to."""
        return labels

    def plain(self, targets: np.ndarray) -> np.ndarray:
        """The same as scikit-learn's `y`."""
        return targets

    def boosted(self, targets: np.ndarray) -> tuple[dict[str, Any], np.ndarray, np.ndarray | None]:
        """LightGBM's objective (none to classify), labels and weights."""
        return {}, targets, None

    @abstractmethod
    def calibrate(self, held: HeldOut) -> Tensor:
        """Fit `slope` and `offset`, and return the new logits."""

    @abstractmethod
    def validate(self, held: HeldOut) -> dict[str, float]:
        """Settle what else needs calibrated predictions, and return their scores."""

    @abstractmethod
    def columns(self, logits: Tensor, labels: Tensor | None, values: Tensor) -> dict[str, Any]:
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

    def support(self, rows: pd.DataFrame, patients: pd.Series) -> int:
        """How many patients the scores rest on, counting those of the scarcest sort."""
        return int(patients.nunique())

    @abstractmethod
    def grouped(self, table: pd.DataFrame) -> pd.DataFrame:
        """With a `prediction`, and a `label` if it has one, that put its rows in a few groups."""

    @property
    @abstractmethod
    def estimand(self) -> str:
        """What is estimated, in words."""

    def show(self, estimate: float) -> str:
        """No estimate is certain, so none is rounded to 0 or 100%."""
        if estimate > 0.999:
            return "over 99.9%"
        return "under 0.1%" if estimate < 0.001 else f"{estimate:.1%}"

    @abstractmethod
    def estimated(self, row: Mapping[str, Any]) -> tuple[str, str]:
        """What a row of a prediction table estimates, and the estimate, in words."""

    @abstractmethod
    def happened(self, row: Mapping[str, Any]) -> str:
        """Its label in words."""

    @abstractmethod
    def overall(self, strata: Mapping[str, int], values: np.ndarray | None) -> str:
        """A cohort's outcomes in words."""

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
