"""Records and a study -> an hourly cohort, with its labels and its concept targets."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.schema import Feature, Schema
from datamodules.core.task import HourlyTask
from datamodules.icu import sofa
from datamodules.icu.binning import LONGEST_STAY_HOURS, bin_hours, clean, hours_until
from datamodules.icu.catalogue import GCS_PARTS, HOURLY, STATIC, Variable
from datamodules.icu.records import Records
from datamodules.icu.study import Study

SILENCE_HOURS = 24
"""A longer gap between the last measurement and discharge means that the recording was cut."""


def joined_cohort(parts: Iterable[Records], study: Study) -> Cohort:
    """The cohort of a whole source, of which a study may leave some shards empty."""
    cohort = Cohort.joined([hourly_cohort(part, study) for part in parts])
    if not len(cohort):
        counts = (f"{n} {cause}" for cause, n in cohort.exclusions.items() if cause[:5] == "stays")
        at = cohort.layout.task.at if isinstance(cohort.layout.task, HourlyTask) else 0
        fix = f"The prediction is made after {at} hours (data.at)." if at else "Check the times."
        raise InputError(f"No stay is left to predict for: {', '.join(counts)}. {fix}")
    return cohort


def hourly_cohort(records: Records, study: Study) -> Cohort:
    stays, exclusions = records.stays, dict(records.exclusions)
    death, discharge = records.times("death_time"), records.times("discharge_time")
    measured = clean(records.measurements, np.fmin(death, discharge), exclusions)
    # A variable whose values were all dropped is unknown, and so cannot make an organ healthy.
    present = set(records.variables or measured["variable"].unique())
    if not present:
        raise InputError("No usable measurement is left. Check the values and the times.")
    last = measured.groupby("stay")["time"].max().reindex(range(len(stays))).to_numpy()
    last = np.fmax(last, records.times("recorded_until"))
    left = discharge <= np.nan_to_num(last) + SILENCE_HOURS
    recorded = _recorded(records, np.where(left, discharge, last))
    study = study.settled(records, recorded)
    # Whether a stay is still there at a fixed hour must not depend on what is measured later.
    there = (discharge > study.at) & (last + SILENCE_HOURS >= study.at)
    recorded = np.where(there, np.maximum(recorded, study.at), recorded)
    lengths = study.hours(records, recorded, exclusions)
    cases = np.flatnonzero(lengths)

    hour, own = measured["hour"].to_numpy(), measured["stay"].to_numpy()
    unused, inside = hour >= lengths[own], lengths[own] > 0
    exclusions["measurements of stays that are left out"] = int((~inside).sum())
    exclusions["measurements after a stay's last prediction"] = int((unused & inside).sum())
    names = [name for name in HOURLY if name in present] + sorted(present - set(HOURLY))
    offsets = np.r_[0, np.cumsum(recorded)]
    grid = bin_hours(measured[hour < recorded[own]], names, offsets)
    concepts = sofa.concepts([*names, "gcs"] if set(GCS_PARTS) <= present else names)
    past, coming = _windows(records, grid.scores, recorded, study.horizon)
    unknown = [not concept.assessable for concept in concepts]
    past[:, unknown] = coming[:, unknown] = np.nan

    stay = np.repeat(np.arange(len(stays)), recorded)
    now = np.arange(offsets[-1]) - offsets[stay] + 1
    kept = now <= lengths[stay]
    stay, now = stay[kept], now[kept]
    task, labels = study.labels(records, recorded, stay, now)
    event_time, over = study.outcome(records).time, left | (death <= recorded + 1)
    static_features, static = _static(records.static, exclusions)
    series = tuple(_feature(name, HOURLY, records.units.get(name, "")) for name in names)
    return Cohort(
        layout=Schema(replace(task, concepts=concepts), static_features, series),
        ids=stays["id"].to_numpy(str)[cases],
        patients=stays["patient"].to_numpy(str)[cases],
        offsets=np.r_[0, np.cumsum(lengths[cases])],
        static=static[cases],
        series=grid.series[kept],
        labels=labels,
        event_time=None if event_time is None else event_time[cases],
        start=stays["start"].to_numpy(np.float64)[cases] if "start" in stays else None,
        concepts=coming[kept],
        concepts_exact=over[stay] | (now + study.horizon <= recorded[stay]),
        concepts_past=past[kept],
        sets=np.array(stays["set"].tolist())[cases] if "set" in stays else None,
        simulated=records.simulated,
        notes=records.notes,
        exclusions={reason: count for reason, count in exclusions.items() if count},
    )


def _recorded(records: Records, end: np.ndarray) -> np.ndarray:
    """[stay] how many hours it has, given when its recording ends."""
    if "hours" in records.stays:
        return records.stays["hours"].to_numpy(np.int64)
    if (end > LONGEST_STAY_HOURS).any():
        raise InputError(
            f"A measurement lies {np.nanmax(end):g} hours after admission, beyond the limit "
            f"of {LONGEST_STAY_HOURS}. Give times as hours since ICU admission."
        )
    return np.where(np.isnan(end), 0, hours_until(np.nan_to_num(end)))


def _windows(
    records: Records, scores: np.ndarray, lengths: np.ndarray, hours: int
) -> tuple[np.ndarray, np.ndarray]:
    """`scores` are from the measurements. A source's own SOFA quantities replace them."""
    lead = records.conventions.lead_hours
    offsets = np.r_[0, np.cumsum(lengths + lead)]
    if records.quantities is not None:
        stay = records.quantities["stay"].to_numpy()
        hour = np.ceil(records.quantities["time"].to_numpy()).astype(np.int64) - 1
        inside = (hour >= -lead) & (hour < lengths[stay])
        rows = (offsets[stay] + lead + hour)[inside]
        scores = sofa.scores_of(records.quantities[inside], rows, offsets[-1])
    past, coming = sofa.windows(scores, offsets, hours, records.conventions)
    kept = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths + lead) >= lead
    return past[kept], coming[kept]


def _feature(name: str, catalogue: dict[str, Variable], unit: str = "") -> Feature:
    variable = catalogue.get(name, Variable(name, unit))
    criterion = next((c for c in sofa.CRITERIA if c.quantity == name in catalogue), None)
    cuts, grades = sofa.steps(criterion) if criterion else ((), ())
    return Feature(name, variable.label, variable.unit, None, variable.organ, cuts, grades)


def _static(
    table: pd.DataFrame, exclusions: dict[str, int]
) -> tuple[tuple[Feature, ...], np.ndarray]:
    features, values = [], np.empty(table.shape, dtype=np.float32)
    for position, name in enumerate(sorted(table.columns)):
        column, feature = table[name], _feature(name, STATIC)
        if isinstance(column.dtype, pd.CategoricalDtype):
            feature = replace(feature, categories=tuple(column.cat.categories))
            values[:, position] = column.cat.codes.where(column.notna())
        else:
            inside = STATIC.get(name, Variable(name)).admits(column.to_numpy(np.float64))
            exclusions[f"implausible values of {name}"] = int(np.count_nonzero(~inside))
            values[:, position] = column.where(inside)
        features.append(feature)
    return tuple(features), values
