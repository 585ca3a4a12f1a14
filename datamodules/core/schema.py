"""What a model knows about its inputs and outputs. Fitted on training patients, saved with it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from datamodules.core.task import Task, frozen

ACTIVITY, ELAPSED = "activity", "elapsed"
"""The first series feature of an event log, and its last if it has times."""


@dataclass(frozen=True)
class Feature:
    """One input. A source gives the first group of fields, and fitting adds the second."""

    name: str
    label: str
    unit: str = ""
    categories: tuple[str, ...] | None = None
    """The vocabulary of a categorical feature, whose values are positions in it."""
    organ: str | None = None
    grade_cuts: tuple[float, ...] = ()
    """Rising values at which a clinical score of this feature changes."""
    grades: tuple[float, ...] = ()
    """That score below the first cut, and from each cut upwards."""
    yes_no: bool = False
    """Its 1 and 0 were written as yes and no."""
    default: float | None = None
    """Its value in data that lacks the column, such as 0 for a count; else it is missing."""
    extremes: tuple[float, ...] = ()
    """The lowest and the highest value: in the file, and once fitted in the training cases."""

    typical: float = 0.0
    """The reference value: the median, or the commonest category."""
    every: int = 0
    """Hours between measurements in the median stay; 0 if that stay has none."""
    absent: float = 0.0
    """The share of cases with no value at all."""
    knots: tuple[float, ...] = ()
    ranks: tuple[float, ...] = ()
    """The share of values below each knot (ties count half), or the share of each category."""
    mean: float = 0.0
    spread: float = 1.0
    quartiles: tuple[float, ...] = ()
    """The distinct quartiles below the maximum. Each closes a bin, and one more bin follows."""
    bin_medians: tuple[float, ...] = ()
    bin_shares: tuple[float, ...] = ()

    def show(self, value: float, unit: bool = True) -> str:
        """A value as a clinician would write it."""
        if value != value:
            return "not recorded"
        if self.categories is not None:
            known = 0 <= value < len(self.categories)
            return self.categories[int(value)] if known else "a category not common in training"
        if self.yes_no:
            return "yes" if value >= 0.5 else "no"
        number = f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return f"{number} {self.unit}" if unit and self.unit else number

    def bin_of(self, value: float) -> int:
        """The position of a value's category, or of its bin."""
        if self.categories is not None:
            return int(value)
        return int(np.searchsorted(np.array(self.quartiles, np.float32), np.float32(value)))

    def condition(self, position: int) -> str:
        """A category or a bin in words."""
        edges = self.quartiles
        if self.categories is not None or not edges:
            return self.show(self.typical if self.categories is None else position)
        if len(self.knots) == 2:
            return self.show(self.knots[position])
        if position in (0, len(edges)):
            return f"> {self.show(edges[-1])}" if position else f"≤ {self.show(edges[0])}"
        return f"{self.show(edges[position - 1], unit=False)} to {self.show(edges[position])}"


@dataclass(frozen=True)
class Schema:
    """The features of a `Batch`, in the order of its columns, and the task."""

    task: Task
    static: tuple[Feature, ...]
    series: tuple[Feature, ...]

    @property
    def features(self) -> tuple[Feature, ...]:
        """Series, then static features: the order of every `feature` axis that holds both."""
        return self.series + self.static

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"task": self.task.to_dict()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Schema:
        static, series = (
            tuple(Feature(**frozen(each)) for each in saved[part]) for part in ("static", "series")
        )
        return cls(Task.from_dict(saved["task"]), static, series)
