"""Records -> an hourly cohort: which hours exist, their labels and their concept targets.

A prediction is made at its hour's end, T. It is positive if T < death <= T + horizon, and hours
with T >= death are dropped.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.schema import Feature, Schema
from datamodules.core.task import HourlyTask
from datamodules.icu import sofa
from datamodules.icu.binning import bin_hours, clean, hours_until
from datamodules.icu.catalogue import GCS_PARTS, HOURLY, STATIC, Variable
from datamodules.icu.records import Records

SILENCE_HOURS = 24
"""A longer gap between the last measurement and discharge means that the recording was cut."""


def hourly_cohort(records: Records, horizon: int = 24, icu_death_only: bool = False) -> Cohort:
    if horizon < 1:
        raise InputError("data.horizon must be at least 1 hour.")
    stays, exclusions = records.stays, dict(records.exclusions)
    measured = clean(records.measurements, exclusions)
    death, discharge = _times(stays, "death_time"), _times(stays, "discharge_time")
    late = measured["time"].to_numpy() > np.fmin(death, discharge)[measured["stay"]]
    exclusions["measurements after death or discharge"] = int(late.sum())
    measured = measured[~late]

    last = measured.groupby("stay")["time"].max().reindex(range(len(stays))).to_numpy()
    last = np.fmax(last, _times(stays, "recorded_until"))
    left = discharge <= np.nan_to_num(last) + SILENCE_HOURS
    end = np.where(left, discharge, last)
    if "hours" in stays:
        end = stays["hours"].to_numpy(np.float64)
        measured = measured[measured["hour"].to_numpy() < end[measured["stay"]]]
    recorded = hours_until(np.nan_to_num(end))
    over = left | (death <= recorded + 1)
    lengths = np.fmin(recorded, np.ceil(death) - 1).clip(0).astype(np.int64)
    exclusions["stays with no measurement and no known length"] = int(np.isnan(end).sum())
    exclusions["stays with a death by the end of the first hour"] = int((lengths == 0).sum())
    lengths[np.isnan(end)] = 0
    cases = np.flatnonzero(lengths)
    if not len(cases):
        raise InputError("No stay has a whole hour before death. Check the death times.")

    present = set(records.variables or measured["variable"].unique())
    if not present:
        raise InputError("No usable measurement is left. Check the values and the times.")
    names = [name for name in HOURLY if name in present] + sorted(present - set(HOURLY))
    offsets = np.r_[0, np.cumsum(recorded)]
    grid = bin_hours(measured, names, offsets)
    concepts = sofa.concepts([*names, "gcs"] if set(GCS_PARTS) <= present else names)
    past, coming = _windows(records, grid.scores, recorded, horizon)
    unknown = [not concept.assessable for concept in concepts]
    past[:, unknown] = coming[:, unknown] = np.nan

    stay = np.repeat(np.arange(len(stays)), recorded)
    now = np.arange(offsets[-1]) - offsets[stay] + 1
    kept = now <= lengths[stay]
    stay, now = stay[kept], now[kept]
    if icu_death_only:
        if not {"death_time", "discharge_time"} <= set(stays):
            raise InputError("data.icu_death_only needs the times of death and of ICU discharge.")
        death = np.where(death > discharge, np.nan, death)
    outcome = records.outcome or f"death in {'the ICU' if icu_death_only else 'hospital'}"
    classes = ("0", "1") if records.outcome else ("survival", "death")
    task, labels = HourlyTask(outcome, classes, concepts=concepts, horizon=horizon), None
    if records.sepsis_labels is not None:
        task, labels = replace(task, utility=True), records.sepsis_labels[kept]
    elif "death_time" in stays:
        task = replace(task, outcome=f"{outcome} within {horizon} h")
        labels = (death[stay] <= now + horizon).astype(np.int8)
    elif "died" in stays:
        task, labels = replace(task, headline="last"), stays["died"].to_numpy(np.int8)[stay]

    static_features, static = _static(records.static, exclusions)
    return Cohort(
        layout=Schema(task, static_features, tuple(_feature(name, HOURLY) for name in names)),
        ids=stays["id"].to_numpy(str)[cases],
        patients=stays["patient"].to_numpy(str)[cases],
        offsets=np.r_[0, np.cumsum(lengths[cases])],
        static=static[cases],
        series=grid.series[kept],
        labels=labels,
        event_time=death[cases] if "death_time" in stays else None,
        start=stays["start"].to_numpy(np.float64)[cases] if "start" in stays else None,
        concepts=coming[kept],
        concepts_exact=over[stay] | (now + horizon <= recorded[stay]),
        concepts_past=past[kept],
        sets=np.array(stays["set"].tolist())[cases] if "set" in stays else None,
        simulated=records.simulated,
        notes=records.notes,
        exclusions={reason: count for reason, count in exclusions.items() if count},
    )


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


def _times(stays: pd.DataFrame, column: str) -> np.ndarray:
    return stays[column].to_numpy(np.float64) if column in stays else np.full(len(stays), np.nan)


def _feature(name: str, catalogue: dict[str, Variable]) -> Feature:
    variable = catalogue.get(name, Variable(name))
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
