"""Fit what a model must know of a number or a follow-up time before it trains."""

from dataclasses import replace

import numpy as np

from datamodules.core.cohort import Cohort, spans
from datamodules.core.survival import cumulative_hazard
from datamodules.core.task import NO_LABEL, Distribution, Task

KNOTS = 65
REPORTED_AT = (0.2, 0.4, 0.6, 0.8)
"""Quantiles of the events' times, rounded to two digits."""


def fit_task(cohort: Cohort, cases: np.ndarray) -> Task:
    task = cohort.layout.task
    if cohort.values is None or cohort.labels is None:
        return task
    rows = spans(task.label_offsets(cohort.offsets), cases)[0]
    rows = rows[cohort.labels[rows] != NO_LABEL]
    values, events = cohort.values[rows].astype(float), cohort.labels[rows] == 1
    knots = np.quantile(values, np.linspace(0, 1, KNOTS))
    found = Distribution(float(values.mean()), float(values.std()) or 1.0, tuple(knots.tolist()))
    if task.target_type == "survival":
        # The times only name columns, which all folds must share. So they are the whole cohort's.
        quantiles = np.quantile(cohort.values[cohort.labels == 1], REPORTED_AT)
        times = tuple(sorted({float(f"{time:.2g}") for time in quantiles}))
        hazards = tuple(cumulative_hazard(values, events, knots).tolist())
        found = replace(found, hazards=hazards, times=times)
    return replace(task, distribution=found)
