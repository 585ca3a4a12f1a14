"""What a model and new data do not have in common."""

from collections.abc import Iterator
from dataclasses import replace
from textwrap import shorten

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.names import fold_name
from datamodules.core.schema import Schema
from datamodules.core.task import GridTask, Task

FEWEST_STAYS = 20
"""With fewer, an organ's absence from a file says nothing about its source."""
STRAY_SHARE = 0.001
"""Of a feature's values. The training range leaves out more than that itself."""
MOST_VALUES = 200_000
"""Of each feature, evenly spaced, are compared with its training range."""


def remarks(cohort: Cohort, schema: Schema) -> Iterator[str]:
    given, known = ({feature.name for feature in s.features} for s in (cohort.layout, schema))
    columns = {
        feature.name: column
        for features, values in (
            (cohort.layout.static, cohort.static),
            (cohort.layout.series, cohort.series),
        )
        for feature, column in zip(features, values.T, strict=True)
    }
    absent, far, values = [], {}, 0
    for feature in schema.features:
        column = columns.get(feature.name, np.empty(0))
        column = (
            column[:: 1 + len(column) // MOST_VALUES]
            if isinstance(schema.task, GridTask)
            else column
        )
        column = column[~np.isnan(column)]
        if not len(column) and feature.default is None:
            absent.append(feature.name)
        elif feature.categories is None and len(feature.knots) > 1:
            low, high = feature.knots[0], feature.knots[-1]
            outside = np.abs(column.astype(np.float32) - (low + high) / 2) > 1.5 * (high - low)
            # A smaller unit shrinks a positive quantity towards zero, which is never far by width.
            outside |= (low > 0) & (column < low / 3) & (not isinstance(schema.task, GridTask))
            far[feature.label], values = (int(outside.sum()), len(column)), values + len(column)
    if absent:
        yield (
            f"{len(absent)} of the model's {len(known)} inputs ({len(absent) / len(known):.0%}) "
            f"are absent, and taken as not measured: {shorten(', '.join(absent), 400)}."
        )
    shares = ((n / of, label) for label, (n, of) in far.items() if n > STRAY_SHARE * of)
    if worst := sorted(shares, reverse=True)[:3]:
        count = sum(own for own, _ in far.values())
        yield (
            f"{count:,} of {values:,} values ({count / values:.2%}) lie far outside the training "
            f"range, above all of {', '.join(f'{label} ({share:.1%})' for share, label in worst)}."
            + " Check the units."
            * (worst[0][0] > 0.1)
        )
    if unknown := sorted(given - known):
        yield f"Not known to the model, and ignored: {shorten(', '.join(unknown), 300)}."
    fitted = {f.name: set(map(fold_name, f.categories)) for f in schema.features if f.categories}
    for feature in (f for f in cohort.layout.features if f.name in fitted):
        if new := [c for c in feature.categories or () if fold_name(c) not in fitted[feature.name]]:
            yield f"{feature.label}: {len(new)} values, such as '{new[0]}', are new to the model."


def assessed(task: Task, cohort: Cohort) -> Task:
    """A model's task, in which an organ that the cohort's source lacks is not assessable."""
    if len(cohort) < FEWEST_STAYS:
        return task
    pairs = zip(task.concepts, cohort.layout.task.concepts, strict=True)
    return replace(task, concepts=tuple(own if its.assessable else its for own, its in pairs))


def without_unassessable(table: pd.DataFrame, task: Task, cohort: Cohort) -> pd.DataFrame:
    """Such an organ has no forecast. What the model assumes of it counts with the base."""
    for own, left in zip(task.concepts, assessed(task, cohort).concepts, strict=True):
        if own.assessable and not left.assessable and f"sofa_{own.name}" in table:
            term = f"contribution_{own.name}"
            base = table.get("contribution_base", 0) + table[term]
            table = table.assign(**{f"sofa_{own.name}": np.nan, term: 0.0}, contribution_base=base)
    return table
