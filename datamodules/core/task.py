"""What is predicted, and from which kind of data.

Each kind is a class, which says where its predictions are made and how its cases are sampled.
`Task` itself is the kind with the least to say: a table, with one prediction for each row.
"""

from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from datamodules.core.names import fold_name

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

NO_LABEL = -1
HALVES = ("low", "high")
"""The strata by which cases are split when their outcome is a number."""
STEPS_PER_BATCH = 16384
"""Evaluation batches hold about this many steps, which bounds their memory."""
CELLS_PER_BATCH = 1 << 17
"""The same for EEG samples and pixels, over all channels."""
LATE = 0.75
"""A stay that is scored at its last hour is calibrated on the hours after this share of it."""
BACKGROUND_PER_SEIZURE = 5
"""Windows in an epoch. Calibration then restores the true rate of seizures."""


@dataclass(frozen=True)
class Concept:
    """An auxiliary target that a concept model forecasts and explains itself with."""

    name: str
    label: str
    maximum: float
    assessable: bool = True
    needs: tuple[str, ...] = ()
    """The variables that its score is computed from."""
    lacks: tuple[str, ...] = ()
    """Those of them that the source does not have."""


@dataclass(frozen=True)
class Distribution:
    """Of a number or a follow-up time, among the training cases."""

    mean: float = 0.0
    spread: float = 1.0
    knots: tuple[float, ...] = ()
    """Evenly spaced quantiles, from the least value to the greatest."""
    hazards: tuple[float, ...] = ()
    """The cumulative hazard at each knot."""
    times: tuple[float, ...] = ()
    """Those by which the risk is reported."""


@dataclass(frozen=True)
class Task:
    """Of two classes, the last is the event."""

    outcome: str
    classes: tuple[str, ...]
    estimates: str = ""
    """The other outcome that the model was trained on, if it only ranks cases for this one."""
    concepts: tuple[Concept, ...] = ()
    target_type: Literal["classes", "number", "survival"] = "classes"
    """A number has the classes `HALVES`. Survival has two: censored, and the event."""
    unit: str = ""
    """Of the number, or of the follow-up time."""
    distribution: Distribution = field(default_factory=Distribution)

    kind: ClassVar[str] = "table"
    cases: ClassVar[str] = "rows"
    """What its cases are called."""
    steps: ClassVar[str] = ""
    """And their steps, if cases differ in how many they have."""
    when: ClassVar[str] = ""
    """The time of prediction, as the end of a sentence."""

    def is_about(self, other: Task) -> bool:
        """Whether two outcomes are the same. A 0 or 1 called "label" may be anything."""
        name = fold_name(self.estimates or self.outcome)
        says_nothing = self.classes == ("0", "1") and name in ("label", "target", "outcome", "y")
        return name == fold_name(other.outcome) and not says_nothing

    def say(self, name: str) -> str:
        """A class in words."""
        return {"0": "no", "1": "yes"}.get(name, name) if self.classes == ("0", "1") else name

    @property
    def scored(self) -> str:
        return "each case once"

    @property
    def threshold(self) -> float | None:
        """The risk from which the event is predicted, if the task itself says."""
        return None

    @property
    def fixed_settings(self) -> dict[str, Any]:
        """The `data.*` settings that new data must be read with, to suit a trained model."""
        return {}

    def label_offsets(self, offsets: np.ndarray) -> np.ndarray:
        """Where each case's labels begin, given where its steps do."""
        return np.arange(len(offsets))

    def at_labels(self, values: Tensor, lengths: Tensor) -> Tensor:
        """[case, step, ...] -> [case, label, ...]"""
        return last_step(values, lengths)[:, None]

    def predicted(self, valid: Tensor) -> tuple[Tensor, str | None]:
        """[case, label] the predictions that users get, and the column that tells them apart."""
        return valid.new_ones((len(valid), 1)), None

    def weights(self, labels: Tensor, lengths: Tensor) -> Tensor:
        """[case, label] each one's weight in the loss."""
        return (labels != NO_LABEL).float()

    def calibrated_on(self, labels: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """[case, label] those that calibrate a model, and those that it is scored on."""
        return labels != NO_LABEL, labels != NO_LABEL

    def scored_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of a prediction table that the scores are about."""
        return table

    def batch_steps(self, features: int) -> int:
        return STEPS_PER_BATCH

    def batched_by(self, lengths: np.ndarray) -> np.ndarray:
        """Cases that are alike in this train together. By length, that spares padding."""
        return lengths

    def per_epoch(self, outcomes: np.ndarray) -> tuple[np.ndarray, int]:
        """[case] those of which an epoch has only a sample, and its size."""
        return np.zeros(len(outcomes), dtype=bool), 0

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind} | asdict(self)

    @staticmethod
    def from_dict(saved: dict[str, Any]) -> Task:
        """Of the saved fields, the kind takes those that it has."""
        kind = KINDS[saved["kind"]]
        saved = frozen(saved | {"concepts": [Concept(**frozen(c)) for c in saved["concepts"]]})
        saved["distribution"] = Distribution(**frozen(saved.get("distribution", {})))
        return kind(**{f.name: saved[f.name] for f in fields(kind) if f.name in saved})

    def of_kind(self, kind: type[Task]) -> Task:
        return Task.from_dict(self.to_dict() | {"kind": kind.kind})


@dataclass(frozen=True)
class TraceTask(Task):
    """One prediction from a whole trace of events, or from its prefix."""

    kind = "event_log"
    cases, steps = "cases", "events"


@dataclass(frozen=True)
class SequenceTask(Task):
    """One prediction from a padded sequence of numbers, as a user's own loader gives them."""

    kind = "sequence"
    cases, steps = "sequences", "timesteps"


@dataclass(frozen=True)
class HourlyTask(Task):
    """A prediction at the end of every ICU hour, from the past alone."""

    horizon: int = 24
    headline: Literal["all", "last"] = "all"
    """The hours that are scored: all of them, or the last of records that are equally long."""
    at: int = 0
    """If set, every record has so many hours, and users get the last one's prediction alone."""
    utility: bool = False
    """Also score with the utility of the PhysioNet 2019 sepsis challenge."""

    kind = "icu"
    cases, steps = "stays", "hours"

    @property
    def when(self) -> str:  # type: ignore[override]
        hour = f"after {self.at} ICU hours" if self.at else "at the end of each ICU hour"
        return f", {hour} and from what was known by then"

    def say(self, name: str) -> str:
        """One who has no event within the horizon may have it later, and so may not survive."""
        if name == self.classes[0] == "survival" and " within " in self.outcome:
            return f"no death within {self.horizon} h"
        return super().say(name)

    @property
    def scored(self) -> str:
        if self.at:
            return f"each stay after {self.at} hours"
        return "each stay's last hour" if self.headline == "last" else "every hour"

    @property
    def threshold(self) -> float | None:
        """Where alarming breaks even: a false alarm costs 0.05, and a true one earns about 1.5."""
        return 0.05 / (0.05 + 1.5) if self.utility else None

    def label_offsets(self, offsets: np.ndarray) -> np.ndarray:
        return offsets

    def at_labels(self, values: Tensor, lengths: Tensor) -> Tensor:
        return values

    def predicted(self, valid: Tensor) -> tuple[Tensor, str | None]:
        return (valid & (valid.cumsum(1) == self.at) if self.at else valid), "hour"

    def weights(self, labels: Tensor, lengths: Tensor) -> Tensor:
        """If only the last hour is scored, later ones count for more. Early ones still train."""
        weights = super().weights(labels, lengths)
        if self.headline == "all":
            return weights
        return weights * (weights.new_ones(weights.shape).cumsum(1) / lengths[:, None]) ** 2

    def calibrated_on(self, labels: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The last hour alone is too little to calibrate on, and the first are too unlike it."""
        rows, hours = labels != NO_LABEL, labels.new_ones(labels.shape).cumsum(1)
        if self.headline == "all":
            return rows, rows
        return rows & (hours > LATE * lengths[:, None]), hours == lengths[:, None]

    def scored_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        key = "id" if "id" in table else "case"
        return table.drop_duplicates(key, keep="last") if self.headline == "last" else table

    def batched_by(self, lengths: np.ndarray) -> np.ndarray:
        """How long a stay lasts depends on its outcome, and batches of one outcome train badly."""
        return np.ones_like(lengths)


@dataclass(frozen=True)
class GridTask(Task):
    """One prediction from a picture, whose cells are its steps."""

    grid: tuple[int, ...] = ()
    """An image's height and width, or the samples of an EEG window."""
    rate: float = 0.0
    """Samples in a second of EEG."""

    def batch_steps(self, features: int) -> int:
        return CELLS_PER_BATCH // features


@dataclass(frozen=True)
class ImageTask(GridTask):
    kind = cases = "images"

    @property
    def fixed_settings(self) -> dict[str, Any]:
        return {"size": self.grid[0]}


@dataclass(frozen=True)
class SignalTask(GridTask):
    kind = "eeg"
    cases = "windows"

    @property
    def fixed_settings(self) -> dict[str, Any]:
        return {"rate": self.rate, "window": self.grid[0] / self.rate}

    def per_epoch(self, outcomes: np.ndarray) -> tuple[np.ndarray, int]:
        background = outcomes == 0
        return background, int(min(background.sum(), BACKGROUND_PER_SEIZURE * (~background).sum()))


KINDS = {k.kind: k for k in (Task, TraceTask, SequenceTask, HourlyTask, ImageTask, SignalTask)}


def last_step(values: Tensor, lengths: Tensor) -> Tensor:
    """[case, step, ...] -> [case, ...] at each case's own last step, never at its padding."""
    if values.shape[1] == 1:
        return values[:, 0]
    return values[lengths.new_ones(len(values)).cumsum(0) - 1, lengths - 1]


def frozen(saved: dict[str, Any]) -> dict[str, Any]:
    """A dataclass's fields as they were before JSON made lists of its tuples."""
    return {key: tuple(v) if isinstance(v, list) else v for key, v in saved.items()}
