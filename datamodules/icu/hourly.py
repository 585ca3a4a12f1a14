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
from datamodules.core.task import NO_LABEL, HourlyTask
from datamodules.icu import sofa
from datamodules.icu.binning import bin_hours, clean
from datamodules.icu.catalogue import GCS_PARTS, HOURLY, STATIC, Variable
from datamodules.icu.readers.tasks import TaskFile
from datamodules.icu.recording import Recording
from datamodules.icu.records import Records
from datamodules.icu.study.checks import refuse_empty
from datamodules.icu.study.study import START, Study, hours_of


def joined_cohort(parts: Iterable[Records], study: Study) -> Cohort:
    """The cohort of a whole source, of which a study may leave some shards empty."""
    cohorts, flow = [hourly_cohort(part, study) for part in parts], Counter[str]()
    for part in cohorts:
        flow.update(part.flow)
    notes = list(dict.fromkeys(note for part in cohorts for note in part.notes))
    cohort = Cohort.joined(cohorts)
    cohort.flow, cohort.notes = {step: count for step, count in flow.items() if count}, notes
    refuse_empty(cohort, cast(HourlyTask, cohort.layout.task).at)
    return cohort


def settle_given(cohort: Cohort, file: TaskFile, may_fix_hour: bool) -> None:
    """Count the unused labels. One label for each stay, all at the same hour, is `data.at`."""
    assert cohort.labels is not None
    task, lengths = cast(HourlyTask, cohort.layout.task), cohort.lengths
    used = len(cohort) if task.headline == "last" else int((cohort.labels != NO_LABEL).sum())
    cohort.exclusions |= {cause: count for cause, count in file.unused(used).items() if count}
    if may_fix_hour and used == len(cohort) and len(set(lengths)) == 1:
        last, task = cohort.offsets[1:] - 1, replace(task, at=int(lengths[0]), headline="last")
        cohort.layout = replace(cohort.layout, task=task)
        cohort.labels = cohort.labels[last].repeat(lengths)
        cohort.values = None if cohort.values is None else cohort.values[last].repeat(lengths)


def hourly_cohort(records: Records, study: Study) -> Cohort:
    stays, exclusions = records.stays, dict(records.exclusions)
    inputs = study.selection.inputs(records, exclusions)
    ends = np.fmin(records.times("death_time"), records.times("discharge_time"))
    measured = clean(inputs.measurements, ends, exclusions, records.catalogue)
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
    grid = bin_hours(
        measured[hour < recorded[own]], names, np.r_[0, np.cumsum(recorded)], records.catalogue
    )
    concepts = sofa.concepts([*names, "gcs"] if set(GCS_PARTS) <= present else names)
    past, coming = sofa.stay_windows(
        grid.scores, records.quantities, recorded, task.horizon, records.conventions
    )
    unknown = [not concept.assessable for concept in concepts]
    past[:, unknown] = coming[:, unknown] = np.nan

    stay, now = hours_of(recorded)
    kept = now <= lengths[stay]
    stay, now = stay[kept], now[kept]
    over = recording.left | (recording.death <= recorded + 1)
    static_features, static = _static(inputs.static, records.units, exclusions)
    groups, group_values = _static(study.selection.groups(inputs, records), records.units, {})
    series = tuple(_feature(name, records.catalogue, records.units.get(name, "")) for name in names)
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


def _feature(name: str, catalogue: dict[str, Variable], unit: str = "") -> Feature:
    variable = catalogue.get(name, Variable(name, unit))
    criterion = next((c for c in sofa.CRITERIA if c.quantity == name in catalogue), None)
    cuts, grades = sofa.steps(criterion) if criterion else ((), ())
    return Feature(name, variable.label, variable.unit, None, variable.organ, cuts, grades)


def _static(
    table: pd.DataFrame, units: dict[str, str], exclusions: dict[str, int]
) -> tuple[tuple[Feature, ...], np.ndarray]:
    features, values = [], np.empty(table.shape, dtype=np.float32)
    for position, name in enumerate(sorted(table.columns)):
        column, feature = table[name], _feature(name, STATIC, units.get(name, ""))
        if isinstance(column.dtype, pd.CategoricalDtype):
            feature = replace(feature, categories=tuple(column.cat.categories))
            values[:, position] = column.cat.codes.where(column.notna())
        else:
            inside = STATIC.get(name, Variable(name)).admits(column.to_numpy(np.float64))
            exclusions[f"implausible values of {name}"] = int(np.count_nonzero(~inside))
            values[:, position] = column.where(inside)
        features.append(feature)
    return tuple(features), values
