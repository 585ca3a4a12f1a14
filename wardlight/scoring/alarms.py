"""The scores of alarms over time, which ICU stays and EEG recordings have."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datamodules.core.task import HourlyTask
from wardlight.scoring.episodes import numbered
from zoo.outcomes.resampling import Scorer, Units


def _stays(
    table: pd.DataFrame, task: HourlyTask, units: Units, event_times: pd.Series | None
) -> Iterator[Scorer]:
    """An event is caught by an alarm in a positive hour. An unbroken run of alarms is one alarm."""
    steps = table.groupby("id")["hour"].diff()
    if task.at or steps.max() != 1:  # These scores need a prediction at every hour.
        return
    new = (table["id"] != table["id"].shift()) | ~table["alarm"].shift(fill_value=False)
    alarms = table[table["alarm"]].assign(run=new.cumsum()[table["alarm"]])
    caught = alarms[alarms["event"]].drop_duplicates("id")
    warning = (
        0 if event_times is None else event_times[caught["id"]].to_numpy() - caught["hour"] - 1
    )
    events = table[table["event"]].drop_duplicates("id")
    parts = ((events, 1), (caught, 1), (caught, warning), (_false(alarms), 1), (table, 1 / 24))
    yield _events(parts, units, None if event_times is None else "warning_hours")
    if task.utility:
        yield _utility(table, units)


def _seizures(table: pd.DataFrame, _task: Any, units: Units, _times: Any) -> Iterator[Scorer]:
    """A seizure is caught by an alarm in any of its windows, and is known when that one ends."""
    if not table["recording"].duplicated().any():
        return
    marked, flagged = (
        table.assign(run=numbered(table, table[key])).dropna(subset="run")
        for key in ("event", "alarm")
    )
    marked["delay"] = marked["end"] - marked.groupby("run")["start"].transform("min")
    caught = marked[marked["alarm"]].drop_duplicates("run")
    parts = (
        (marked.drop_duplicates("run"), 1),
        (caught, 1),
        (caught, caught["delay"]),
        (_false(flagged), 1),
        (table, (table["end"] - table["start"]) / 86400),
    )
    yield _events(parts, units, "detection_delay_seconds")


def _false(alarms: pd.DataFrame) -> pd.DataFrame:
    """The first row of each `run` that meets no event."""
    return alarms[~alarms.groupby("run")["event"].transform("any")].drop_duplicates("run")


def _events(parts: Iterable[tuple[pd.DataFrame, Any]], units: Units, timing: str | None) -> Scorer:
    """`parts` are rows and amounts of: events, caught ones, their timing, false alarms, days."""
    totals = sparse.vstack([units.sums(*part) for part in parts])

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        happened, foreseen, time, false, days = totals @ weights
        found = {"events_caught": foreseen / happened, "false_alarms_per_patient_day": false / days}
        return found if timing is None else found | {timing: time / foreseen}

    return measure


def _utility(table: pd.DataFrame, units: Units) -> Scorer:
    """Reyna et al. 2020: 0 for never alarming, and 1 for the best alarms possible.

    `gain` is what an alarm earns over silence. It rises from 12 h before the onset, takes in the
    penalty for silence from 6 h before it, and ends 3 h after it.
    """
    onset = table["hour"].where(table["event"]).groupby(table["id"]).transform("min") + 6
    since = (table["hour"] - onset).fillna(-np.inf).to_numpy()
    early, late = np.maximum((since + 12) / 6, -0.05), 1 + (since.clip(-6) + 6) / 9
    gain = np.select([since <= -6, since <= 3], [early, late], 0)
    totals = units.totals(table, gain * table["alarm"], gain.clip(0))

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        earned, best = totals @ weights
        return {"utility": earned / np.where(best > 0, best, np.nan)}

    return measure


ALARMS: dict[str, Callable[..., Iterator[Scorer]]] = {"icu": _stays, "eeg": _seizures}
"""By the kind of data. Each takes a table that has the columns `event` and `alarm`."""
