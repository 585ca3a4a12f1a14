"""What a run keeps of its test cases, so that it can be compared without its data.

The table has a row for each `id`: its `patient`, its number of `steps`, its `event_time`, its
`sofa` at each hour, and a column for each subgroup and each input, named with a prefix below.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.patients import patients_by_id
from datamodules.core.schema import Feature
from datamodules.io.storage import write_table
from wardlight.config.compose import configure
from wardlight.run import sources
from wardlight.run.folder import Run
from wardlight.scoring import subgroups

FILE = "test_cases.parquet"
GROUP, NUMBER, CATEGORY, SERIES = "group:", "number:", "category:", "series:"
SAMPLED_STEPS = 16
"""A series is known again by the sum of so many of its steps."""


def write_cases(run: Run, cohort: Cohort, predictions: pd.DataFrame, groups: Sequence[str]) -> None:
    """`cohort` is as it was read, which is the same whatever the model."""
    write_table(run.folder / FILE, describe(cohort, predictions["id"], groups).reset_index())


def describe(cohort: Cohort, tested: pd.Series, groups: Sequence[str]) -> pd.DataFrame:
    ids = pd.Index(tested.unique(), name="id")
    cases = pd.Index(cohort.ids).get_indexer(ids)
    starts, lengths = cohort.offsets[cases], cohort.lengths[cases]
    columns: dict[str, Any] = {"patient": patients_by_id(cohort).array[cases], "steps": lengths}
    if cohort.event_time is not None:
        columns["event_time"] = cohort.event_time[cases]
    if cohort.concepts_past is not None:
        totals = np.nansum(cohort.concepts_past[cohort.rows(cases)], 1).astype(np.int8)
        columns["sofa"] = np.split(totals, lengths.cumsum()[:-1])
    for feature, own in subgroups.groupings(cohort, groups):
        columns[GROUP + feature.label] = own.array[cases]
    for feature, values in zip(cohort.layout.static, cohort.static[cases].T, strict=True):
        prefix = NUMBER if feature.categories is None else CATEGORY
        columns[prefix + feature.name] = _comparable(feature, values)
    rows = starts[:, None] + np.arange(SAMPLED_STEPS) * lengths[:, None] // SAMPLED_STEPS
    for position, feature in enumerate(cohort.layout.series):
        values = _comparable(feature, cohort.series[rows, position])
        columns[SERIES + feature.name] = pd.DataFrame(values).sum(axis=1, min_count=1).array
    return pd.DataFrame(columns, ids)


def _comparable(feature: Feature, values: np.ndarray) -> np.ndarray:
    """A category's position depends on the rest of the file, so its name's checksum stands in."""
    if feature.categories is None:
        return values
    sums = np.array([*(zlib.crc32(name.encode()) for name in feature.categories), np.nan])
    return sums[np.nan_to_num(values, nan=-1).astype(np.int64)]


def read_again(config: Mapping[str, Any], tested: pd.DataFrame) -> Cohort:
    """The test cohort of a run's flat `config`, if it still has the cases that were `tested`."""
    own = {k: v for k, v in config.items() if k == "experiment" or k.startswith("data.")}
    cohort = sources.cohorts(configure(own).data)[-1]
    cases = pd.Index(cohort.ids).get_indexer(tested["id"])
    if (cases >= 0).all() and cohort.labels is not None:
        task, hours = cohort.layout.task, np.asarray(tested.get("hour", 0))
        if (hours < cohort.lengths[cases]).all():
            at = task.label_offsets(cohort.offsets)[cases] + hours
            if cohort.values is None:
                is_same = np.array(task.classes)[cohort.labels[at]] == tested["label"]
            else:
                is_same = np.isclose(cohort.values[at], tested.get("time", tested["label"]))
            if is_same.all():
                return cohort
    raise InputError("The data has changed since the run.")


def differing_inputs(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.Series:
    """For each input that both have and that varies, whether the same ids have other values.

    Only the order of values counts, so another unit or another code for "missing" does not.
    """
    theirs, found = theirs.loc[ours.index], {}
    for name in ours.columns.intersection(theirs.columns):
        if name.startswith((NUMBER, CATEGORY, SERIES)):
            both = ours[name].notna() & theirs[name].notna()
            if name.startswith(SERIES):
                both &= ours["steps"] == theirs["steps"]
            a, b = (np.unique_inverse(own[name][both]).inverse_indices for own in (ours, theirs))
            if a.any() or b.any():
                found[name.partition(":")[2]] = (a != b).any()
    return pd.Series(found, dtype=bool)
