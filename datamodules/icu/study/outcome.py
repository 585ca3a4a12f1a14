"""What a study predicts, and what became of each stay."""

import inspect
from dataclasses import dataclass, field, replace

import numpy as np

from datamodules.core.errors import InputError
from datamodules.core.task import HALVES, HourlyTask
from datamodules.icu import labels
from datamodules.icu.readers.tasks import TaskFile
from datamodules.icu.recording import Recording
from datamodules.icu.records import Records

SEPSIS_LEAD_HOURS = 6
NO_YES = ("0", "1")


@dataclass(frozen=True)
class Truth:
    """Arrays are [stay], and times are hours since admission. New data has only the `task`."""

    task: HourlyTask
    onset: np.ndarray | None = None
    """NaN if the event was not seen."""
    known_until: np.ndarray | float = np.inf
    """An event that came by then would have been seen."""
    limit: float = np.inf
    """No stay's events are seen after this hour."""
    value: np.ndarray | None = None
    """A class or a number for the whole stay, where no time is known."""
    given: np.ndarray | None = None
    """[label, (stay, hour's end, value, follow-up)] where the hours themselves are labelled."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    """With no `name` and no `file`, it is the source's own."""

    name: str | None = None
    stage: int | None = None
    target_type: str | None = None
    icu_death_only: bool = False
    file: TaskFile | None = None

    def __post_init__(self) -> None:
        takes = inspect.signature(labels.find(self.name or "death").onsets).parameters
        if self.stage is not None and ("stage" not in takes or self.stage not in (1, 2, 3)):
            raise InputError("data.stage is 1, 2 or 3, and goes with data.outcome=aki.")
        if self.icu_death_only and (self.name not in (None, "death") or self.file):
            raise InputError("data.icu_death_only goes with death as the outcome. Leave it out.")

    def onsets(self, records: Records) -> np.ndarray:
        """[stay] by the outcome's definition, whether or not the stay had ended by then."""
        if self.name in (None, "sepsis") and records.sepsis_labels is not None:
            hours = records.stays["hours"].to_numpy()
            before = np.add.reduceat(records.sepsis_labels == 0, np.cumsum(hours) - hours)
            return np.where(before < hours, before + 1 + SEPSIS_LEAD_HOURS, np.nan)
        if self.name is None and "onset_time" in records.stays:
            return records.times("onset_time")
        module = labels.find(self.name or "death")
        if lacking := module.lacks(records):
            raise InputError(
                f"data.outcome={self.name or 'death'} needs what this source does not have: "
                f"{', '.join(lacking)}. Add that, or choose another outcome."
            )
        found = module.onsets(records, **({"stage": self.stage} if self.stage else {}))
        outside = self.icu_death_only & (found > records.times("discharge_time"))
        return np.where(outside, np.nan, found)

    def truth(self, records: Records, recording: Recording) -> Truth:
        if self.file is not None:
            found = self._given(records, self.file)
        elif self.name == "remaining_stay":
            found = self._remaining(records, recording)
        elif self.name == "death" or (self.name is None and records.outcome is None):
            found = self._death(records, recording)
        elif self.name is None or (self.name == "sepsis" and records.sepsis_labels is not None):
            found = self._own(records, recording)
        else:
            found = self._derived(records, recording)
        if self.target_type not in (None, found.task.target_type):
            raise InputError(
                f"data.target_type={self.target_type} does not suit '{found.task.outcome}'. "
                + "Survival needs the times of events. " * (self.target_type == "survival")
                + "Leave it out, or choose another outcome."
            )
        return found

    def _timed(self, task: HourlyTask, onset: np.ndarray, followed: np.ndarray) -> Truth:
        """As survival, if that is asked for, it is censored where a stay is `followed` no more."""
        if self.target_type != "survival":
            return Truth(task, onset)
        task = replace(task, target_type="survival", unit="h")
        return Truth(task, np.where(onset <= followed, onset, np.nan), followed)

    def _death(self, records: Records, recording: Recording) -> Truth:
        stays, discharge = records.stays, recording.discharge
        if self.icu_death_only and not {"death_time", "discharge_time"} <= set(stays):
            raise InputError("data.icu_death_only needs the times of death and of ICU discharge.")
        home = records.times("hospital_discharge_time")
        # Deaths on the ward can count only if the survivors are followed there too.
        censored_early = self.target_type == "survival" and np.isnan(home).all()
        in_icu = self.icu_death_only or (censored_early and "death_time" in stays)
        task = HourlyTask(f"death in {'the ICU' if in_icu else 'hospital'}", ("survival", "death"))
        if "death_time" not in stays and "label" in stays:
            return Truth(task, value=records.times("label"))
        onset, followed = self.onsets(records), _followed(recording)
        if self.target_type == "survival":
            in_hospital = np.fmax(np.where(np.isnan(onset), home, onset), followed)
            return self._timed(task, onset, followed if in_icu else in_hospital)
        # Where others have a discharge, a stay without one is still going on.
        ended = np.fmin(np.fmin(discharge, home), records.times("bound"))
        still_in = np.isnan(ended) & ~np.isnan(discharge).all()
        return Truth(task, onset, np.where(still_in, recording.last, np.inf))

    def _derived(self, records: Records, recording: Recording) -> Truth:
        """It is read from the measurements, so it is seen only as long as they are."""
        title = labels.find(str(self.name)).TITLE
        task = HourlyTask(title + (f", stage {self.stage} or more" if self.stage else ""), NO_YES)
        onset, followed = self.onsets(records), _followed(recording)
        onset = np.where(onset > np.fmin(recording.end, recording.watched_until), np.nan, onset)
        found = self._timed(task, onset, followed)
        if self.target_type != "survival":
            found = replace(found, known_until=recording.watched_until, limit=recording.limit)
        return replace(found, notes=_on_the_limit(recording))

    def _remaining(self, records: Records, recording: Recording) -> Truth:
        end, notes = self.onsets(records), _on_the_limit(recording)
        if self.target_type == "survival":
            task = HourlyTask("the end of the ICU stay", NO_YES)
            followed = np.where(np.isnan(end), recording.last, end)
            return replace(self._timed(task, end, followed), notes=notes)
        if np.isnan(end).any():
            notes.append(
                "Stays whose end was not recorded have no remaining time, so long stays are too "
                "rare here. data.target_type=survival keeps them."
            )
        title = labels.find("remaining_stay").TITLE
        return Truth(HourlyTask(title, HALVES, target_type="number", unit="h"), end, notes=notes)

    def _own(self, records: Records, recording: Recording) -> Truth:
        """The source states it, so it is known however the recording ends."""
        stays, task = records.stays, HourlyTask(str(records.outcome), NO_YES)
        if records.sepsis_labels is not None:
            onset = self.onsets(records)
            if self.name or self.target_type == "survival":
                followed = np.where(np.isnan(onset), recording.last, onset)
                return self._timed(replace(task, outcome="sepsis"), onset, followed)
            stay = np.repeat(np.arange(len(stays)), recording.hours)
            now = np.arange(len(stay)) + 1 - (np.cumsum(recording.hours) - recording.hours)[stay]
            given = np.column_stack([stay, now, records.sepsis_labels, np.zeros(len(stay))])
            return Truth(replace(task, utility=True), onset, given=given)
        if "number" in stays:
            task = replace(task, classes=HALVES, target_type="number")
            task = replace(task, unit=records.units.get(task.outcome, ""))
            return Truth(task, value=records.times("number"))
        if "onset_time" not in stays:
            return Truth(task, value=records.times("label"))
        time = records.times("onset_time")
        if "label" in stays:
            task = replace(task, target_type="survival", unit="h")
            return Truth(task, np.where(records.times("label") == 1, time, np.nan), time)
        return self._timed(task, time, _followed(recording))

    def _given(self, records: Records, file: TaskFile) -> Truth:
        given = file.of(records)
        if file.is_timed:
            return Truth(file.task, given=given, notes=file.notes)
        stay, (value, time) = given[:, 0].astype(np.int64), np.full((2, len(records.stays)), np.nan)
        value[stay], time[stay] = given[:, 2], given[:, 3]
        if file.task.target_type == "survival":
            return Truth(file.task, np.where(value == 1, time, np.nan), time)
        return Truth(file.task, value=value, notes=file.notes)


def _followed(recording: Recording) -> np.ndarray:
    """[stay] until its end, or until its recording was cut."""
    return np.fmin(recording.end, recording.watched_until)


def _on_the_limit(recording: Recording) -> list[str]:
    if recording.limit == np.inf:
        return []
    note = f"The source cuts its recordings at hour {recording.limit:g}, which is no discharge."
    if recording.is_gridded and (recording.last < recording.limit).any():
        note += " It has no discharge times, so a shorter recording is taken to end with its stay."
    return [note]
