"""Fit a schema on training cases: scaling, vocabularies and the reference record."""

from dataclasses import replace

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.distribution import fit_task
from datamodules.core.errors import InputError
from datamodules.core.personal import without_rare_text
from datamodules.core.schema import Feature, Schema
from datamodules.core.task import GridTask, HourlyTask, SignalTask

LEVELS = np.r_[0.005, 0.015, np.arange(1, 28) / 28, 0.985, 0.995]
GRID_CELLS = 4_000_000
MANY_CATEGORIES = 16
RARE_BELOW = 3
"""A static feature with many categories drops the rare ones, which then count as unseen."""
SOME_TEXT = "some text"
"""The whole vocabulary of a feature none of whose values may be stored."""


def fit_schema(cohort: Cohort, cases: np.ndarray) -> Schema:
    """Features that are absent or constant in training are left out: they can teach nothing."""
    if isinstance(cohort.layout.task, GridTask):
        return _fit_grid(cohort, cases)
    patients = pd.factorize(cohort.patients[cases])[0]
    static = [
        fit_feature(feature, column, MANY_CATEGORIES, patients)
        for feature, column in zip(cohort.layout.static, cohort.static[cases].T, strict=True)
        if not np.isnan(column).all()
    ]
    static = [f for f in static if f.absent or len(f.ranks) > 1]
    rows, lengths = cohort.rows(cases), cohort.lengths[cases]
    series = []
    for position, feature in enumerate(cohort.layout.series):
        column = cohort.series[rows, position]
        counts = np.add.reduceat(~np.isnan(column), np.cumsum(lengths) - lengths, dtype=np.int64)
        if counts.any():
            absent = float(np.mean(counts == 0))
            usual = isinstance(cohort.layout.task, HourlyTask) and absent < 0.5
            every = round(1 / np.median(counts / lengths)) if usual else 0
            owners = np.repeat(patients, lengths) if feature.categories else None
            fitted = fit_feature(feature, column, None, owners)
            if isinstance(cohort.layout.task, HourlyTask) and feature.categories is None:
                fitted = replace(fitted, typical=_median_by_patient(column, counts, patients))
            series.append(replace(fitted, every=every, absent=absent))
    if not static and not series:
        raise InputError("No input varies among the training cases. Check the data and data.drop.")
    return Schema(fit_task(cohort, cases), tuple(static), tuple(series))


def _median_by_patient(column: np.ndarray, counts: np.ndarray, patients: np.ndarray) -> float:
    """Each patient counts once, since the sickest stay longest and are measured most often.

    `counts` and `patients` give each case's number of values, and its patient.
    """
    values = column[~np.isnan(column)]
    weights = 1 / np.bincount(patients, counts)[patients].repeat(counts)
    return _short(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _fit_grid(cohort: Cohort, cases: np.ndarray) -> Schema:
    """Channels and colours share one scale, which evenly spaced cases are enough to tell."""
    cells = len(cases) * int(cohort.lengths[0]) * cohort.series.shape[1]
    values = cohort.series[cohort.rows(cases[:: 1 + cells // GRID_CELLS])].astype(np.float32)
    shared = fit_feature(cohort.layout.series[0], values.ravel(), None)
    # The reference of EEG is a flat line.
    typical = 0.0 if isinstance(cohort.layout.task, SignalTask) else shared.typical
    series = (
        replace(shared, name=f.name, label=f.label, typical=typical) for f in cohort.layout.series
    )
    return Schema(cohort.layout.task, (), tuple(series))


def fit_feature(
    feature: Feature,
    column: np.ndarray,
    many: int | None = None,
    patients: np.ndarray | None = None,
) -> Feature:
    values = np.sort(column[~np.isnan(column)])
    feature = replace(feature, absent=1 - len(values) / len(column))
    distinct, counts = np.unique(values, return_counts=True)
    if feature.categories is not None:
        if many is not None and len(distinct) > many:
            common = counts >= min(RARE_BELOW, np.sort(counts)[-2])
            distinct, counts = distinct[common], counts[common]
        names = tuple(feature.categories[int(code)] for code in distinct)
        if patients is not None:
            shared = set(without_rare_text(feature, column, patients))
            counts = counts[[name in shared for name in names]]
            names = tuple(name for name in names if name in shared)
        if not names:
            return replace(feature, categories=(SOME_TEXT,), ranks=(1.0,))
        return replace(
            feature,
            categories=names,
            typical=float(counts.argmax()),
            ranks=tuple((counts / counts.sum()).tolist()),
        )
    # Quantiles of the distinct values keep a rare flag or a mostly-zero dose from going flat.
    knots = np.union1d(
        np.quantile(values, LEVELS, method="nearest"),
        np.quantile(distinct, [0.02, 0.98], method="nearest"),
    )
    ranks = (values.searchsorted(knots) + values.searchsorted(knots, "right")) / (2 * len(values))
    edges = np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="lower"))
    if len(distinct) > 1 and edges[0] == distinct[-1]:
        edges = distinct[-2:-1]
    edges = edges[edges < distinct[-1]]
    bins = np.split(values, values.searchsorted(edges, "right"))
    return replace(
        feature,
        extremes=(_short(values[0]), _short(values[-1])),
        mean=float(values.mean(dtype=np.float64)),
        spread=float(values.std(dtype=np.float64)) or 1.0,
        quartiles=tuple(map(_short, edges)),
        bin_medians=tuple(_short(part[len(part) // 2]) for part in bins),
        bin_shares=tuple(len(part) / len(values) for part in bins),
        typical=_short(values[len(values) // 2]),
        knots=tuple(map(_short, knots)),
        ranks=tuple(ranks.tolist()),
    )


def _short(value: np.floating) -> float:
    """The shortest decimal that is the same float32: 1.8, not 1.7999999523."""
    return float(str(value))
