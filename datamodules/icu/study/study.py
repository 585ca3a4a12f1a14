"""At which hours of which stays a prediction is made, and its label.

A prediction is made at its hour's end, T. It is positive if T < event <= T + horizon. Hours with T
at or after the event, death or discharge have no label.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from datamodules.core.errors import InputError
from datamodules.core.task import NO_LABEL, HourlyTask
from datamodules.icu.recording import Recording
from datamodules.icu.records import Records
from datamodules.icu.study.outcome import NO_YES, Outcome, Truth
from datamodules.icu.study.selection import Selection

WHOLE_STAY_AT = 24
"""The hour at which an outcome of the whole stay is predicted, unless the user chooses another."""
WINDOW_HOURS = 24
"""How far ahead SOFA is forecast, if the outcome has no horizon."""
START = "stays in the source"
CUT_OFF = "hours whose horizon passes the end of recording"


class Plan(NamedTuple):
    task: HourlyTask
    recorded: np.ndarray
    """[stay] its hours."""
    lengths: np.ndarray
    """[stay] how many of them are kept."""
    labels: np.ndarray | None
    """[kept hour of all stays], and so are `values`."""
    values: np.ndarray | None
    event_time: np.ndarray | None
    flow: dict[str, int]
    """The stays that each step leaves out."""
    exclusions: dict[str, int]
    notes: list[str]


@dataclass(frozen=True)
class Study:
    horizon: int | None = 24
    """With None, the event counts whenever it comes."""
    at: int = 0
    """One prediction for each stay, at the end of so many hours. With 0, one for every hour."""
    min_hours: int = 0
    outcome: Outcome | None = field(default_factory=Outcome)
    """None for new data, in which every hour before death gets a prediction."""
    selection: Selection = field(default_factory=Selection)

    def __post_init__(self) -> None:
        if self.horizon is not None and self.horizon < 1:
            raise InputError("data.horizon must be at least 1 hour.")
        if self.min_hours > self.at > 0:
            raise InputError(
                f"At hour {self.at}, nobody knows which stays will last {self.min_hours} hours. "
                f"Leave out data.min_hours, or set data.at={self.min_hours}."
            )

    def plan(self, records: Records, recording: Recording) -> Plan:
        if self.outcome is None:
            return self._for_new_data(records, recording)
        truth = self.outcome.truth(records, recording)
        at = self._settled(truth, recording)
        first = at or self.min_hours or 1
        recorded = recording.reaching(at or self.min_hours)
        if truth.given is not None and self.outcome.file is not None:
            recorded = np.maximum(recorded, _reached(truth.given, recording))
        stay, now = hours_of(recorded)
        labels, values = self._labels(truth, recorded, stay, np.full_like(now, at) if at else now)

        ends = np.fmin(recording.death, recording.discharge)
        if self.outcome.name not in (None, "death") or self.outcome.target_type == "survival":
            ends = np.fmin(ends, recording.end)
        if truth.onset is not None and truth.given is None:
            ends = np.fmin(ends, truth.onset)
        due = (now == at if at else now >= first) & ~(now >= ends[stay])
        lengths = np.zeros(len(recorded), dtype=np.int64)
        np.maximum.at(lengths, stay, now * (due & (labels != NO_LABEL)))
        if not at:
            labels[~due] = NO_LABEL

        event = "sepsis" if truth.task.utility else truth.task.outcome
        # These two are counted under death and discharge.
        is_end = self.outcome.name == "remaining_stay" or truth.task.classes[-1] == "death"
        steps = [
            *self.selection.steps(records),
            *_too_short(recording, recorded, first, event, None if is_end else truth.onset),
            (f"stays that end within {_first(first)}", ends <= first),
            (f"stays {_unlabelled(truth)}", lengths == 0),
        ]
        flow, kept = counted(steps, len(recorded))
        lengths *= kept
        exclusions = {}
        if truth.onset is not None and truth.given is None:
            exclusions[CUT_OFF] = int((due & kept[stay] & (labels == NO_LABEL)).sum())
        rows, task = now <= lengths[stay], self._task(truth, at)
        is_timed = truth.given is None and task.target_type == "classes" and self.horizon
        return Plan(
            task,
            recorded,
            lengths,
            labels[rows],
            None if values is None else np.where(labels == NO_LABEL, np.nan, values)[rows],
            truth.onset if is_timed else None,
            flow,
            exclusions,
            truth.notes,
        )

    def _for_new_data(self, records: Records, recording: Recording) -> Plan:
        """The part-hour in which a stay ends has a prediction too, since nothing is scored."""
        recorded, first = recording.reaching(self.at), self.at or 1
        onset = records.times("onset_time")
        steps = list(_too_short(recording, recorded, first, str(records.outcome), onset))
        if self.at:
            steps.append((f"stays that end within {_first(first)}", recording.discharge <= first))
        flow, kept = counted(steps, len(recorded))
        lengths = self.at or np.fmin(recorded, np.ceil(np.fmin(recording.death, onset)) - 1)
        lengths = np.where(kept, lengths, 0).astype(np.int64)
        task = self._task(Truth(HourlyTask(records.outcome or "death", NO_YES)), self.at)
        return Plan(task, recorded, lengths, None, None, None, flow, {}, [])

    def _settled(self, truth: Truth, recording: Recording) -> int:
        """When a stay ends tells how it ended, so such an outcome needs a time fixed in advance."""
        if self.at or truth.task.at or truth.given is not None:
            return self.at or truth.task.at
        if truth.value is not None:
            ends = np.ceil(np.fmin(recording.death, recording.discharge)) - 1
            lengths = np.fmin(recording.hours, ends)
            if len(set(lengths[lengths > 0])) < 2:
                return 0
        elif truth.task.target_type == "number" or (
            truth.task.target_type == "classes" and self.horizon
        ):
            return 0
        return max(WHOLE_STAY_AT, self.min_hours)

    def _task(self, truth: Truth, at: int) -> HourlyTask:
        task = truth.task
        is_timed = truth.onset is not None and truth.given is None
        if is_timed and task.target_type == "classes" and self.horizon:
            task = replace(task, outcome=f"{task.outcome} within {self.horizon} h")
        return replace(
            task,
            horizon=self.horizon or WINDOW_HOURS,
            at=at,
            headline="last" if at or truth.value is not None else "all",
            utility=task.utility and not at,
        )

    def _labels(
        self, truth: Truth, recorded: np.ndarray, stay: np.ndarray, now: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """[hour] the class, and the number or the follow-up, of a prediction made `now`."""
        kind = truth.task.target_type
        if truth.given is not None:
            found, time = _looked_up(truth.given, recorded, stay, now)
        elif truth.value is not None:
            found, time = truth.value[stay], now
        else:
            assert truth.onset is not None
            onset = truth.onset[stay]
            until = np.broadcast_to(truth.known_until, recorded.shape)[stay]
            time = np.where(np.isnan(onset), until, onset) - now
            if kind == "number":
                found = onset - now
            elif kind == "survival":
                found = np.where(time > 0, ~np.isnan(onset), np.nan)
            else:
                reach = now + (self.horizon or np.inf)
                found = np.where(np.isnan(onset) & (until < reach), np.nan, onset <= reach)
                # Past a limit that all stays share, the hour alone would tell the events.
                found[(reach > truth.limit) & (reach < np.inf)] = np.nan
        labels = np.where(np.isnan(found), NO_LABEL, 0 if kind == "number" else found)
        values = {"number": found, "survival": time}.get(kind)
        return labels.astype(np.int8), None if values is None else values.astype(np.float32)


def hours_of(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[hour of all stays] its stay, and when it ends."""
    stay = np.repeat(np.arange(len(lengths)), lengths)
    return stay, np.arange(len(stay)) + 1 - (np.cumsum(lengths) - lengths)[stay]


def counted(steps: list[tuple[str, np.ndarray]], stays: int) -> tuple[dict[str, int], np.ndarray]:
    """How many stays each step leaves out of those that are still in, and [stay] who is kept."""
    flow, kept = dict[str, int](), np.ones(stays, dtype=bool)
    for cause, applies in steps:
        flow[cause] = flow.get(cause, 0) + int((kept & applies).sum())
        kept &= ~applies
    return flow, kept


def _first(hours: int) -> str:
    return f"the first {hours} hours" if hours > 1 else "the first hour"


def _too_short(
    recording: Recording, recorded: np.ndarray, first: int, event: str, onset: np.ndarray | None
) -> Iterator[tuple[str, np.ndarray]]:
    yield "stays with no measurement and no known length", recorded == 0
    if onset is not None:
        yield f"stays with {event} by the end of {_first(first)}", onset <= first
    yield f"stays with a death by the end of {_first(first)}", recording.death <= first
    yield f"stays that end within {_first(first)}", recorded < first


def _unlabelled(truth: Truth) -> str:
    if truth.onset is None or truth.given is not None:
        return "with no label"
    return "whose recording ends before the outcome is known"


def _reached(given: np.ndarray, recording: Recording) -> np.ndarray:
    """[stay] its last labelled hour, of those at which it can still have been there."""
    stay, now = given[:, :2].astype(np.int64).T
    latest = np.zeros(len(recording.last), dtype=np.int64)
    np.maximum.at(latest, stay, now * recording.may_reach(stay, now))
    return latest


def _looked_up(
    given: np.ndarray, recorded: np.ndarray, stay: np.ndarray, now: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    starts, (own, hour) = np.cumsum(recorded) - recorded, given[:, :2].astype(np.int64).T
    inside, grid = (hour >= 1) & (hour <= recorded[own]), np.full((len(stay) + 1, 2), np.nan)
    grid[(starts[own] + hour - 1)[inside]] = given[inside, 2:]
    found = grid[np.where(now <= recorded[stay], starts[stay] + now - 1, -1)]
    return found[:, 0], found[:, 1]
