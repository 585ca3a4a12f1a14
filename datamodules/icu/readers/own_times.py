"""The dates, durations and offsets of a hospital's own tables, on one clock."""

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.units import convert
from datamodules.icu.binning import LONGEST_SILENCE_HOURS, after_silence, spells
from datamodules.icu.mapping import PER_HOUR, Mapping
from datamodules.io.tables import Table

TIMES = ("discharge_time", "hospital_discharge_time", "death_time", "onset_time")
USUAL_STAY_HOURS = 24 * 30
"""A median stay longer than this means that the offsets are not hours."""


def hours_since_admission(
    mapping: Mapping,
    measurements: Table,
    stays: Table,
    position: np.ndarray,
    described: pd.DataFrame,
    notes: list[str],
) -> np.ndarray:
    """Of each measurement, whose stay is at `position`. The stays' times go into `described`."""
    dated = measurements.is_date("time")
    start = (
        stays.times("admission_time")
        if "admission_time" in stays and stays.is_date("admission_time")
        else None
    )
    time = measurements.times("time") if dated else in_hours(measurements, "time", mapping)
    if np.isnan(time).any():
        raise measurements.error("time", np.isnan(time), "is no time. Fill it in.")
    if dated and start is None:
        start = _first_measurements(position, time).reindex(described.index).to_numpy()
    elif start is not None and np.isnan(start).any():
        raise stays.error("admission_time", np.isnan(start), "is no time. Fill it in.")
    if start is not None:
        described["start"] = start
        time = (time - start[position]) / 3600 if dated else time
    time = time + mapping.hourly_rows
    longest = pd.Series(time).groupby(position).max().median()
    last = pd.Series(time).mask(after_silence(position, time)).groupby(position).max()
    for name in (name for name in TIMES if name in stays):
        if not stays.is_date(name):
            described[name] = in_hours(stays, name, mapping)
        elif start is None:
            raise InputError(
                f"'{stays.written.get(name, name)}' is a date, so {stays.name} needs an "
                "admission_time."
            )
        else:
            described[name] = (stays.times(name) - start) / 3600
            if (vague := stays.lacks_time_of_day(name)).any():
                day = described[name].where(vague)
                described[name] = described[name].mask(vague, _time_within(day, described, last))
                notes.append(
                    f"{vague.sum()} dates in '{stays.written[name]}' have no time of day. "
                    "They are put at that day's discharge, last measurement or noon."
                )
        # An onset before admission is no mistake. Its stay is left out and counted.
        if name != "onset_time" and (negative := described[name].to_numpy() < 0).any():
            raise stays.error(name, negative, "is before admission. Correct it.")
    if not dated and longest > USUAL_STAY_HOURS:
        raise InputError(
            f"The median stay in {measurements.name} would last {longest / 24:.0f} days. "
            "If its times are not hours, set time_unit (such as minutes) in data.mapping."
        )
    if "variable" not in measurements:
        described["recorded_until"] = last
    return time


def in_hours(table: Table, column: str, mapping: Mapping) -> np.ndarray:
    """A unit in the cells, as in "90 min", comes before the mapping's."""
    if not (unit := table.unit(column) if table.is_numeric(column) else ""):
        return table.hours(column, PER_HOUR[mapping.time_unit])
    if (hours := convert(table.numbers(column), unit.replace("minutes", "min"), "h")) is None:
        raise InputError(f"{table.name}: '{column}' is in '{unit}'. Write hours, or dates.")
    return hours


def _first_measurements(position: np.ndarray, seconds: np.ndarray) -> pd.Series:
    """[stay] the start of its largest spell of measurements, so that a misdated one sets none."""
    span = pd.Series(seconds).groupby(position).agg(["min", "max"])
    long = np.isin(position, span.index[span["max"] - span["min"] > 3600 * LONGEST_SILENCE_HOURS])
    spell = np.zeros(len(position), dtype=np.int64)
    spell[long] = spells(position[long], seconds[long] / 3600)
    found = pd.Series(seconds).groupby([position, spell]).agg(["size", "min"])
    return found.sort_values("size", kind="stable")["min"].groupby(level=0).last()


def _time_within(day: pd.Series, described: pd.DataFrame, last: pd.Series) -> pd.Series:
    """The likeliest hour of a death or a discharge, of which only the `day`'s start is known."""
    likeliest = day + 12
    for known in (last.reindex(day.index), described.get("discharge_time", day)):
        likeliest = likeliest.mask((day < known) & (known < day + 24), known)
    return likeliest.clip(lower=0).where(day > -24, day)
