"""How long each stay was watched, and whether it was watched to its end."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.icu.binning import LONGEST_STAY_HOURS, clean, hours_until
from datamodules.icu.records import Records

SILENCE_HOURS = 24
"""A longer gap between the last measurement and discharge means that the recording was cut."""
FEWEST_AT_LIMIT, SHARE_AT_LIMIT = 10, 0.01
"""Of the stays. If so many recordings stop at the same, latest hour, the source cut them there."""


@dataclass(frozen=True)
class Recording:
    """Each array is [stay], in hours since admission, with NaN for what is not known."""

    last: np.ndarray
    """When the recording stops."""
    hours: np.ndarray
    """How many rows that makes."""
    death: np.ndarray
    discharge: np.ndarray
    left: np.ndarray
    """Whether the recording goes on until the discharge."""
    limit: float
    """The hour at which the source cuts every recording, or infinity."""

    @classmethod
    def of(cls, records: Records, measured: pd.DataFrame | None = None) -> Recording:
        """`measured` are the usable measurements, if the caller has them already."""
        death, discharge = records.times("death_time"), records.times("discharge_time")
        if measured is None:
            measured = clean(records.measurements, np.fmin(death, discharge), {}, records.catalogue)
        last = measured.groupby("stay")["time"].max().reindex(range(len(death))).to_numpy()
        last = np.fmax(last, records.times("recorded_until"))
        left = discharge <= np.nan_to_num(last) + SILENCE_HOURS
        hours = _hours(records, np.where(left, discharge, last))
        return cls(last, hours, death, discharge, left, _limit(np.ceil(last), left))

    @property
    def is_gridded(self) -> bool:
        """Whether only a grid of hours, which stops short of the source's limit, shows the end."""
        whole = ~(self.last % 1 > 0)
        return bool(np.isnan(self.discharge).all() and self.limit < np.inf and whole.all())

    @property
    def end(self) -> np.ndarray:
        """When the ICU stay ended, by discharge or death."""
        stops_short = self.last < self.limit
        died_there = stops_short & (self.death <= self.last + SILENCE_HOURS)
        if self.is_gridded:
            return np.where(stops_short, np.fmin(self.death, self.last), np.nan)
        known = ~np.isnan(self.discharge) | died_there | (self.death <= self.last)
        return np.where(known, np.fmin(self.death, self.discharge), np.nan)

    @property
    def watched_until(self) -> np.ndarray:
        """Infinity if the stay was recorded to its end, since nothing can happen in it after."""
        last = np.nan_to_num(self.last)
        return np.where(self.end <= last + SILENCE_HOURS, np.inf, last)

    def may_reach(self, stay: np.ndarray, hour: np.ndarray) -> np.ndarray:
        """Whether these stays can still be there at these hours, whatever is measured later."""
        is_near = (self.last[stay] + SILENCE_HOURS >= hour) & (hour <= self.limit)
        return np.asarray(is_near & ~(self.discharge[stay] <= hour))

    def reaching(self, hour: int) -> np.ndarray:
        """`hours`, made up to `hour` for the stays that are known to be still there."""
        there = (self.discharge > hour) & (self.last + SILENCE_HOURS >= hour)
        return np.where(there, np.maximum(self.hours, hour), self.hours)


def _hours(records: Records, end: np.ndarray) -> np.ndarray:
    if "hours" in records.stays:
        return records.stays["hours"].to_numpy(np.int64)
    if (end > LONGEST_STAY_HOURS).any():
        raise InputError(
            f"A measurement lies {np.nanmax(end):g} hours after admission, beyond the limit "
            f"of {LONGEST_STAY_HOURS}. Give times as hours since ICU admission."
        )
    return np.where(np.isnan(end), 0, hours_until(np.nan_to_num(end)))


def _limit(last: np.ndarray, left: np.ndarray) -> float:
    longest = np.nan_to_num(last).max(initial=0)
    cut = np.count_nonzero((last == longest) & ~left)
    return float(longest) if cut >= max(FEWEST_AT_LIMIT, SHARE_AT_LIMIT * len(last)) else np.inf
