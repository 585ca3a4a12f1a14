"""What a model knows about its inputs and outputs. Fitted on training patients, saved with it."""

import re
import unicodedata
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

ACTIVITY, ELAPSED = "activity", "elapsed"
"""The first series feature of an event log, and its last if it has times."""


def fold_name(name: object) -> str:
    """A name without the differences of case, spacing and Unicode form that typists make."""
    plain = unicodedata.normalize("NFKC", str(name)).strip().casefold()
    return re.sub(r"[\s_]+", "_", plain).removesuffix(".")


def words(name: str) -> list[str]:
    """`N_Days`, `lengthOfStay` and `CaseID` as their lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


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
class Task:
    """What is predicted. Of two classes, the last is the event."""

    kind: str
    outcome: str
    classes: tuple[str, ...]
    hourly: bool = False
    """A prediction is made at every step, from the past alone."""
    headline: Literal["all", "last"] = "all"
    """The steps that are scored: all of them, or each case's last."""
    horizon: int = 0
    utility: bool = False
    """Also score with the utility of the PhysioNet 2019 sepsis challenge."""
    concepts: tuple[Concept, ...] = ()
    estimates: str = ""
    """The other outcome that the model was trained on, if it only ranks cases for this one."""
    grid: tuple[int, ...] = ()
    """The samples of an EEG window, or an image's height and width. Its steps are those cells."""
    rate: float = 0.0
    """Samples in a second of EEG."""

    def is_about(self, other: Task) -> bool:
        """Whether two outcomes are the same. A 0 or 1 called "label" may be anything."""
        name = fold_name(self.estimates or self.outcome)
        says_nothing = self.classes == ("0", "1") and name in ("label", "target", "outcome", "y")
        return name == fold_name(other.outcome) and not says_nothing

    def say(self, name: str) -> str:
        """A class in words."""
        return {"0": "no", "1": "yes"}[name] if self.classes == ("0", "1") else name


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
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Schema:
        concepts = [Concept(**_frozen(concept)) for concept in saved["task"]["concepts"]]
        return cls(
            task=Task(**_frozen(saved["task"] | {"concepts": concepts})),
            static=tuple(Feature(**_frozen(feature)) for feature in saved["static"]),
            series=tuple(Feature(**_frozen(feature)) for feature in saved["series"]),
        )


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
