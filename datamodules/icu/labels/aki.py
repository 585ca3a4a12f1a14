"""Acute kidney injury by the KDIGO criteria (2012), as mimic-code applies them.

stage  creatinine                               urine, mL/kg/h
1      1.5 x the week's lowest, or 0.3 mg/dL    under 0.5 for 6 h
       above the lowest of 48 h
2      2 x the week's lowest                    under 0.5 for 12 h
3      3 x the week's lowest, or stage 1 at     under 0.3 for 24 h, or none for 12 h
       4 mg/dL or more

Continuous dialysis is stage 3. Each entry is staged at its own time, and nothing is carried on.
"""

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.icu.catalogue import STATIC
from datamodules.icu.labels._timeline import HOUR, STAY, first_hours, following, moments
from datamodules.icu.records import Records

TITLE = "acute kidney injury"
WEEK_HOURS = 7 * 24
WEIGHT_SLACK_HOURS = 2
"""Weights hold from so long before admission until so long after discharge."""


def lacks(records: Records) -> list[str]:
    """Urine and dialysis are used where the source has them."""
    return [] if records.has("creatinine") else ["creatinine"]


def onsets(records: Records, stage: int = 1) -> np.ndarray:
    """[stay] when it first reaches at least this stage, or NaN."""
    if stage not in (1, 2, 3):
        raise InputError(f"KDIGO has the stages 1, 2 and 3, and no stage {stage}.")
    reached = [at[stages >= stage] for at, stages in (_creatinine(records), _urine(records))]
    dialysis = records.charted("continuous_dialysis")
    reached.append(moments(dialysis["stay"], dialysis["time"]))
    return first_hours(np.concatenate(reached), len(records.stays))


def _creatinine(records: Records) -> tuple[np.ndarray, np.ndarray]:
    """The moment and the stage of each value."""
    rows = records.charted("creatinine")
    stay, time = rows["stay"].to_numpy(), rows["time"].to_numpy()
    early = time < records.admitted[stay] - WEEK_HOURS - 0.5 / HOUR
    rows = rows[~early & ~(time > records.times("discharge_time")[stay])]
    means = rows["value"].groupby(moments(rows["stay"], rows["time"])).mean()
    at, value = means.index.to_numpy(np.int64), means.to_numpy(np.float64)

    def lowest_before(hours: int) -> np.ndarray:
        first, own = np.searchsorted(at, at - hours * HOUR), np.arange(len(at))
        lowest = np.minimum.reduceat(value, np.column_stack([first, own]).ravel())[::2]
        return np.where(first < own, lowest, np.nan)

    days, week = lowest_before(48), lowest_before(WEEK_HOURS)
    value = value + records.conventions.creatinine_tolerance
    risen = (value >= 1.5 * week) | (value >= days + 0.3)
    severe = (value >= 3 * week) | (risen & (value >= 4))
    return at, np.select([severe, value >= 2 * week, risen], [3, 2, 1])


def _urine(records: Records) -> tuple[np.ndarray, np.ndarray]:
    """The moment and the stage of each entry. One covers the time since the entry before it."""
    rows = records.charted("urine")
    end = records.times("discharge_time")[rows["stay"]] + WEIGHT_SLACK_HOURS
    rows = rows[~(rows["time"].to_numpy() >= end)]
    sums = rows["value"].groupby(moments(rows["stay"], rows["time"])).sum()
    at = sums.index.to_numpy(np.int64)
    stay, weight = at // STAY, _weights(records, at)
    covered = np.where(np.diff(stay, prepend=-1) > 0, HOUR, np.diff(at, prepend=0))
    volumes, seconds = (np.r_[0, np.cumsum(own)] for own in (sums.to_numpy(), covered))

    def rate(hours: int, longest: float = np.inf) -> np.ndarray:
        first = np.searchsorted(at, at - hours * HOUR)
        cover = (seconds[1:] - seconds[first]) / HOUR
        found = ((volumes[1:] - volumes[first]) / weight / cover).round(4)
        return np.where((cover >= hours) & (cover < longest), found, np.nan)

    six, twelve, day = rate(6, longest=12), rate(12), rate(24)
    stages = np.select([(day < 0.3) | (twelve == 0), twelve < 0.5, six < 0.5], [3, 2, 1])
    settled = at > moments(stay, records.admitted[stay] + 6)
    return at, np.where(settled & ~np.isnan(six), stages, 0)


def _weights(records: Records, at: np.ndarray) -> np.ndarray:
    """[moment] the stay's latest weight, or before its first weighing that one."""
    rows = records.charted("weight")
    for table in (records.admission, records.static):
        if "admission_weight" in table:
            given = table["admission_weight"].to_numpy(np.float64)
            stay = np.flatnonzero(STATIC["admission_weight"].admits(given) & ~np.isnan(given))
            time = records.admitted[stay] - WEIGHT_SLACK_HOURS
            rows = pd.concat(
                [pd.DataFrame({"stay": stay, "time": time, "value": given[stay]}), rows]
            )
            break
    weights = rows["value"].groupby(moments(rows["stay"], rows["time"])).mean()
    weighed = weights.index.to_numpy(np.int64)
    first = following(weighed, at // STAY * STAY)
    latest = np.searchsorted(weighed, np.maximum(at, first), side="right") - 1
    return np.where(first // STAY == at // STAY, np.r_[weights, np.nan][latest], np.nan)
