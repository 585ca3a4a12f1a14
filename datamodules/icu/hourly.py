"""Records and a study -> an hourly cohort, with its labels and its concept targets."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.schema import Feature, Schema
from datamodules.core.task import HourlyTask
from datamodules.icu import sofa
from datamodules.icu.binning import bin_hours, clean
from datamodules.icu.catalogue import GCS_PARTS, HOURLY, STATIC, Variable
from datamodules.icu.records import Records
from datamodules.icu.recording import Recording
from datamodules.icu.study.study import START, Study, hours_of


def joined_cohort(parts: Iterable[Records], study: Study) -> Cohort:
    """The cohort of a whole source, of which a study may leave some shards empty."""
    cohorts, flow = [hourly_cohort(part, study) for part in parts], Counter[str]()
    for part in cohorts:
        flow.update(part.flow)
    notes = list(dict.fromkeys(note for part in cohorts for note in part.notes))
    cohort = Cohort.joined(cohorts)
    cohort.flow, cohort.notes = {step: count for step, count in flow.items() if count}, notes
    if not len(cohort):
        counts = (f"{n} {cause}" for cause, n in cohort.flow.items() if cause != START)
        at = cast(HourlyTask, cohort.layout.task).at
        fix = f"The prediction is made after {at} hours (data.at)." if at else "Check the times."
        if any(cause.startswith(("stays that do not", "stays for which")) for cause in cohort.flow):
            fix = "Check data.where."
        elif any(cause.startswith("stays whose recording") for cause in cohort.flow):
            fix = "Give the stays a discharge_time, or shorten data.horizon."
        raise InputError(f"No stay is left to predict for: {', '.join(counts)}. {fix}")
    return cohort


def hourly_cohort(records: Records, study: Study) -> Cohort:
    stays, exclusions = records.stays, dict(records.exclusions)
    inputs = study.selection.inputs(records, exclusions)
    ends = np.fmin(records.times("death_time"), records.times("discharge_time"))
    measured = clean(inputs.measurements, ends, exclusions)
    # A variable whose values were all dropped is unknown, and so cannot make an organ healthy.
    present = set(inputs.variables or measured["variable"].unique())
    if not present:
        raise InputError("No usable measurement is left. Check the values and the times.")
    is_whole = len(inputs.measurements) == len(records.measurements)
    recording = Recording.of(records, measured if is_whole else None)
    plan = study.plan(records, recording)
    task, recorded, lengths = plan.task, plan.recorded, plan.lengths
    cases = np.flatnonzero(lengths)

    flow = {cause: count for cause, count in exclusions.items() if cause.startswith("stays ")}
    flow = {START: len(stays) + sum(flow.values())} | flow | plan.flow
    exclusions |= plan.flow | plan.exclusions
    hour, own = measured["hour"].to_numpy(), measured["stay"].to_numpy()
    unused, inside = hour >= lengths[own], lengths[own] > 0
    exclusions["measurements of stays that are left out"] = int((~inside).sum())
    exclusions["measurements after a stay's last prediction"] = int((unused & inside).sum())
    names = [name for name in HOURLY if name in present] + sorted(present - set(HOURLY))
    grid = bin_hours(measured[hour < recorded[own]], names, np.r_[0, np.cumsum(recorded)])
    concepts = sofa.concepts([*names, "gcs"] if set(GCS_PARTS) <= present else names)
    past, coming = _windows(records, grid.scores, recorded, task.horizon)
    unknown = [not concept.assessable for concept in concepts]
    past[:, unknown] = coming[:, unknown] = np.nan

    stay, now = hours_of(recorded)
    kept = now <= lengths[stay]
    stay, now = stay[kept], now[kept]
    over = recording.left | (recording.death <= recorded + 1)
    static_features, static = _static(inputs.static, exclusions)
    groups, group_values = _static(study.selection.groups(inputs, records), {})
    series = tuple(_feature(name, HOURLY, records.units.get(name, "")) for name in names)
    return Cohort(
        layout=Schema(replace(task, concepts=concepts), static_features, series),
        ids=stays["id"].to_numpy(str)[cases],
        patients=stays["patient"].to_numpy(str)[cases],
        offsets=np.r_[0, np.cumsum(lengths[cases])],
        static=static[cases],
        series=grid.series[kept],
        labels=plan.labels,
        values=plan.values,
        event_time=None if plan.event_time is None else plan.event_time[cases],
        start=stays["start"].to_numpy(np.float64)[cases] if "start" in stays else None,
        concepts=coming[kept],
        concepts_exact=over[stay] | (now + task.horizon <= recorded[stay]),
        concepts_past=past[kept],
        sets=np.array(stays["set"].tolist())[cases] if "set" in stays else None,
        groups=groups,
        group_values=group_values[cases],
        simulated=records.simulated,
        notes=[*records.notes, *plan.notes],
        exclusions={reason: count for reason, count in exclusions.items() if count},
        flow=flow,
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
