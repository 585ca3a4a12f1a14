"""A log as a table, for models that read no sequences: by counts, or by position."""

from dataclasses import replace

import numpy as np

from datamodules.core.cohort import Cohort
from datamodules.core.names import fold_name
from datamodules.core.personal import without_rare_text
from datamodules.core.schema import ACTIVITY, ELAPSED, Feature, Schema
from datamodules.core.task import Task


def as_table(cohort: Cohort, positions: int | None) -> Cohort:
    """With `positions`, the attributes of that many first events; else how often each value occurs.

    Both keep the case attributes, the number of events and the duration.
    """
    lengths = cohort.lengths
    case_of = np.repeat(np.arange(len(cohort)), lengths)
    features = [*cohort.layout.static, Feature("events", "Number of events")]
    columns = [cohort.static, lengths[:, None]]
    for feature, values in zip(cohort.layout.series, cohort.series.T, strict=True):
        given = ~np.isnan(values)
        if feature.name == ELAPSED:
            features.append(Feature("duration", "Duration", feature.unit))
            columns.append(values[cohort.offsets[1:] - 1, None])
        elif positions is not None:
            steps = np.arange(positions)
            rows = np.minimum(cohort.offsets[:-1, None] + steps, len(values) - 1)
            columns.append(np.where(steps < lengths[:, None], values[rows], np.nan))
            features += [
                replace(feature, name=f"{feature.name}_{i}", label=f"{feature.label}_{i}")
                for i in steps
            ]
        elif feature.categories is None:
            total, count = (np.bincount(case_of, w) for w in (np.nan_to_num(values), given))
            columns.append(np.where(count > 0, total / np.maximum(count, 1), np.nan)[:, None])
            features.append(Feature(f"mean:{feature.name}", f"Mean {feature.label}", feature.unit))
        else:
            counts = np.zeros((len(cohort), len(feature.categories)), dtype=np.float32)
            np.add.at(counts, (case_of[given], values[given].astype(np.int64)), 1)
            common = set(without_rare_text(feature, values, cohort.patients[case_of]))
            columns.append(counts[:, [name in common for name in feature.categories]])
            # Values that differ by case alone, such as genotypes, keep their spelling.
            is_distinct = len(set(map(fold_name, feature.categories))) == len(feature.categories)
            spelt = fold_name if is_distinct else str
            owner = "" if feature.name == ACTIVITY else f"{feature.label} "
            features += [
                Feature(f"{feature.name}:{spelt(name)}", f"{owner}“{name}”", "times", default=0)
                for name in feature.categories
                if name in common
            ]
    notes = list(cohort.notes)
    if positions is not None and (longer := int((lengths > positions).sum())):
        notes.append(
            f"{longer} cases have more than data.positions={positions} events. The model sees "
            "their later events only in the number of events and the duration."
        )
    kept = ("ids", "patients", "labels", "values", "sets", "simulated", "exclusions", "audit")
    layout = Schema(cohort.layout.task.of_kind(Task), tuple(features), ())
    shared = {name: getattr(cohort, name) for name in kept}
    return Cohort.of_rows(layout, np.hstack(columns), notes=notes, **shared)
