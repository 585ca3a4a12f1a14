"""A table's columns -> an outcome of any type: classes, a number, or the time to an event."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from datamodules.core.columns import Columns
from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.core.outcome import MOST_CLASSES, read_outcome
from datamodules.core.task import HALVES, NO_LABEL, Task
from datamodules.io.tables import Table

FEW_VALUES = 10
"""So few whole numbers are classes. Up to `MOST_CLASSES` they may be codes, or a count."""


class Target(NamedTuple):
    task: Task
    labels: np.ndarray
    """[row] `NO_LABEL` where the outcome is missing."""
    values: np.ndarray | None = None

    def of_rows(self, kept: np.ndarray) -> dict[str, Any]:
        """As fields of a `Cohort`."""
        return {
            "labels": self.labels[kept],
            "values": None if self.values is None else self.values[kept],
        }


def read_target(
    table: Table,
    column: str,
    *,
    positive: str | None = None,
    target_type: str | None = None,
    time: str | None = None,
    known: Task | None = None,
) -> Target:
    """With `known`, it is read as it was for that task."""
    table.require(column)
    name = table.written[fold_name(column)]
    if target_type == "survival" and time is None:
        raise InputError("data.target_type=survival needs the follow-up time in data.target_time.")
    if time is not None:
        if target_type not in (None, "survival"):
            raise InputError(
                f"data.target_time makes a survival time. Drop data.target_type={target_type}."
            )
        classes, labels = read_outcome(table, column, positive, known)
        times = _follow_up(table, time, column, classes)
        task = known or Task(name, classes, target_type="survival", unit=table.unit(time))
        return Target(task, np.where(np.isnan(times), NO_LABEL, labels), times)
    if (known.target_type if known else target_type or _guess(table, column, positive)) == "number":
        values = table.numbers(column).astype(np.float32)
        if len(np.unique(values[~np.isnan(values)])) < 2 and known is None:
            raise InputError(
                f"'{name}' does not vary, so there is nothing to predict. Check data.target."
            )
        task = known or Task(name, HALVES, target_type="number", unit=table.unit(column))
        return Target(task, np.where(np.isnan(values), NO_LABEL, 0), values)
    classes, labels = read_outcome(table, column, positive, known)
    return Target(known or Task(name, classes), labels)


def described(task: Task, columns: Columns, column: str, time: str | None) -> Task:
    """With the label and the unit that the user gave."""
    unit = columns.units.get(fold_name(time or column), task.unit) * (task.target_type != "classes")
    return replace(task, outcome=columns.labels.get(fold_name(column), task.outcome), unit=unit)


def _guess(table: Table, column: str, positive: str | None) -> str:
    if positive is not None or not table.is_numeric(column):
        return "classes"
    count = len(table.categories(column).categories)
    if count > MOST_CLASSES or (count > 2 and table.has_fractions(column)):
        return "number"
    if count > FEW_VALUES:
        raise InputError(
            f"'{column}' has {count} whole numbers, which may be a quantity or the codes of "
            "classes. Set data.target_type=number or data.target_type=classes."
        )
    return "classes"


def _follow_up(table: Table, time: str, column: str, classes: tuple[str, ...]) -> np.ndarray:
    if len(classes) != 2:
        raise InputError(
            f"'{column}' has the values {', '.join(classes[:6])}, and a survival outcome needs "
            "two: the event, and censored. Recode it; competing events count as censored."
        )
    table.require(time)
    if table.is_date(time):
        raise InputError(f"data.target_time: '{time}' holds dates. Give the length of follow-up.")
    times = table.numbers(time).astype(np.float32)
    if (times < 0).any():
        raise table.error(
            time, times < 0, "is no length of follow-up. Correct it, or add it to data.missing."
        )
    return times
