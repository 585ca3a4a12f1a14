"""A study, whatever its source: at which hours of which stays a prediction is made, and of what.

A prediction is made at its hour's end, T. It is positive if T < event <= T + horizon, and hours
with T at or after the event or death are dropped.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from datamodules.core.errors import InputError
from datamodules.core.task import HourlyTask
from datamodules.icu.records import Records

WHOLE_STAY_AT = 24
"""The hour at which an outcome of the whole stay is predicted, unless the user chooses another."""
SEPSIS_LEAD_HOURS = 6


class Outcome(NamedTuple):
    """Both arrays are None if the stays have no labels, or the source labels its own hours."""

    name: str
    time: np.ndarray | None = None
    """[stay] when it came, or NaN if it never did."""
    label: np.ndarray | None = None
    """[stay] 0 or 1, where no time is known."""


@dataclass(frozen=True)
class Study:
    horizon: int = 24
    at: int = 0
    """One prediction for each stay, at the end of so many hours. With 0, one for every hour."""
    icu_death_only: bool = False

    def __post_init__(self) -> None:
        if self.horizon < 1:
            raise InputError("data.horizon must be at least 1 hour.")

    def outcome(self, records: Records) -> Outcome:
        stays = records.stays
        name = records.outcome or f"death in {'the ICU' if self.icu_death_only else 'hospital'}"
        column = "onset_time" if records.outcome else "death_time"
        if self.icu_death_only and not {column, "discharge_time"} <= set(stays):
            raise InputError("data.icu_death_only needs the times of death and of ICU discharge.")
        if column not in stays:
            return Outcome(
                name, label=stays["label"].to_numpy(np.int8) if "label" in stays else None
            )
        time = records.times(column)
        outside = self.icu_death_only & (time > records.times("discharge_time"))
        return Outcome(name, np.where(outside, np.nan, time))

    def settled(self, records: Records, recorded: np.ndarray) -> Study:
        """When a stay ends tells how it ended, so such an outcome needs a time fixed in advance."""
        lengths = np.fmin(recorded, np.ceil(records.times("death_time")) - 1)
        if self.at or self.outcome(records).label is None or len(set(lengths[lengths > 0])) < 2:
            return self
        return replace(self, at=WHOLE_STAY_AT)

    def hours(
        self, records: Records, recorded: np.ndarray, exclusions: dict[str, int]
    ) -> np.ndarray:
        """[stay] how many of its `recorded` hours are kept. Stays with none are counted."""
        death, onset = records.times("death_time"), records.times("onset_time")
        if records.sepsis_labels is not None and self.at:
            before = np.add.reduceat(records.sepsis_labels == 0, np.cumsum(recorded) - recorded)
            onset = np.where(before < recorded, before + 1 + SEPSIS_LEAD_HOURS, np.nan)
        first = self.at or 1
        when = f"the first {self.at} hours" if self.at > 1 else "the first hour"
        event = "sepsis" if records.sepsis_labels is not None else records.outcome
        causes = {
            "stays with no measurement and no known length": recorded == 0,
            f"stays with {event} by the end of {when}": onset <= first,
            f"stays with a death by the end of {when}": death <= first,
        }
        if self.at:
            short = (recorded < self.at) | (records.times("discharge_time") <= self.at)
            causes[f"stays that end within {when}"] = short
        kept = np.ones(len(recorded), dtype=bool)
        for cause, applies in causes.items():
            exclusions[cause] = int((kept & applies).sum())
            kept &= ~applies
        lengths = self.at or np.fmin(recorded, np.ceil(np.fmin(death, onset)) - 1)
        return np.where(kept, lengths, 0).astype(np.int64)

    def labels(
        self, records: Records, recorded: np.ndarray, stay: np.ndarray, now: np.ndarray
    ) -> tuple[HourlyTask, np.ndarray | None]:
        """The task, and the label of each hour, which ends at `now` in its `stay`."""
        outcome = self.outcome(records)
        classes = ("0", "1") if records.outcome else ("survival", "death")
        task = HourlyTask(outcome.name, classes, horizon=self.horizon, at=self.at)
        if self.at:
            task, now = replace(task, headline="last"), np.full_like(now, self.at)
        if records.sepsis_labels is not None:
            rows = (np.cumsum(recorded) - recorded)[stay] + now - 1
            return replace(task, utility=not self.at), records.sepsis_labels[rows]
        if outcome.time is not None:
            task = replace(task, outcome=f"{outcome.name} within {self.horizon} h")
            return task, (outcome.time[stay] <= now + self.horizon).astype(np.int8)
        if outcome.label is not None:
            return replace(task, headline="last"), outcome.label[stay]
        return task, None
