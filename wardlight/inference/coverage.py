"""What a model and new data do not have in common."""

from collections.abc import Iterator
from dataclasses import replace
from textwrap import shorten

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.schema import Feature, Schema
from datamodules.core.task import GridTask, Task
from datamodules.io.spelling import positions_among
from wardlight.inference.misread import impossible, outside, paired

FEWEST_STAYS = 20
"""With fewer, an organ's absence from a file says nothing about its source."""
STRAY_SHARE = 0.001
"""Of a feature's values. The training range leaves out more than that itself."""
MOST_VALUES = 200_000
"""Of each feature, evenly spaced, are compared with its training range."""


def remarks(cohort: Cohort, schema: Schema, file: Schema | None = None) -> Iterator[str]:
    """`file` is the layout of the whole training file, whose own values call for no remark."""
    given, known = ({feature.name for feature in s.features} for s in (cohort.layout, schema))
    is_grid = isinstance(schema.task, GridTask)
    if is_grid:
        cohort = replace(cohort, series=cohort.series[:: 1 + len(cohort.series) // MOST_VALUES])
    present, far, unseen, values = set(), {}, {}, 0
    for feature, own, column in paired(cohort, schema, file):
        if not len(column):
            continue
        present.add(feature.name)
        if feature.categories:
            unseen[feature.label] = (
                positions_among(feature.categories, own.categories or ()) < 0
            ).sum()
        elif len(feature.knots) > 1:
            far[feature.label] = int(_is_far(feature, column, is_grid).sum()), len(column)
            values += len(column)
    absent = [f.name for f in schema.features if f.name not in present and f.default is None]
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
    # Remarks reach the report, so they quote no value: it could be a name.
    for label in (label for label, count in unseen.items() if count):
        yield f"{label}: {unseen[label]} values are new to the model."


def _is_far(feature: Feature, column: np.ndarray, is_grid: bool) -> np.ndarray:
    low, high, column = feature.knots[0], feature.knots[-1], column.astype(np.float32)
    far = np.abs(column - (low + high) / 2) > 1.5 * (high - low)
    if is_grid:
        return np.asarray(far)
    # A smaller unit shrinks a positive quantity towards zero, which is never far by width.
    far |= (low > 0) & (column < low / 3)
    # A model that does not know its extremes may have been trained on a long tail.
    return np.asarray(far & (outside if feature.extremes else impossible)(feature, column))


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
