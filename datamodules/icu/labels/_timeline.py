"""The times of all stays on one axis, so that a window in every stay is one binary search.

The axis counts whole seconds, because the ends of a window must compare exactly.
"""

import numpy as np
import pandas as pd

HOUR = 3600
STAY = 1 << 40
"""The room that each stay has, with its time 0 in the middle."""


def moments(stay: np.ndarray | pd.Series, hours: np.ndarray | pd.Series) -> np.ndarray:
    seconds = np.rint(np.asarray(hours, np.float64) * HOUR).clip(-STAY // 4, STAY // 4)
    return np.asarray(stay, np.int64) * STAY + STAY // 2 + seconds.astype(np.int64)


def following(events: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[start] the first of the `events` at or after it. If its stay has none, a time far beyond."""
    ordered = np.r_[np.sort(events), np.iinfo(np.int64).max // 2]
    return ordered[np.searchsorted(ordered, starts)]


def first_hours(events: np.ndarray, stays: int) -> np.ndarray:
    """[stay] the time of its first event in hours, or NaN."""
    first = np.full(stays, np.nan)
    np.fmin.at(first, events // STAY, (events % STAY - STAY // 2) / HOUR)
    return first
