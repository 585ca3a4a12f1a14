"""Fit a schema on training cases: scaling, vocabularies and the reference record."""

from dataclasses import replace

import numpy as np

from datamodules.cohort import Cohort
from datamodules.schema import Feature, Schema

LEVELS = np.r_[0.005, 0.015, np.arange(1, 28) / 28, 0.985, 0.995]


def fit_schema(cohort: Cohort, cases: np.ndarray) -> Schema:
    """Features that no training case has are left out: a model could learn nothing of them."""
    static = [
        _fit(feature, column)
        for feature, column in zip(cohort.layout.static, cohort.static[cases].T, strict=True)
        if not np.isnan(column).all()
    ]
    rows, lengths = cohort.rows(cases), cohort.lengths[cases]
    series = []
    for position, feature in enumerate(cohort.layout.series):
        column = cohort.series[rows, position]
        counts = np.add.reduceat(~np.isnan(column), np.cumsum(lengths) - lengths, dtype=np.int64)
        if counts.any():
            absent = float(np.mean(counts == 0))
            every = round(1 / np.median(counts / lengths)) if absent < 0.5 else 0
            series.append(replace(_fit(feature, column), every=every, absent=absent))
    return Schema(cohort.layout.task, tuple(static), tuple(series))


def _fit(feature: Feature, column: np.ndarray) -> Feature:
    values = np.sort(column[~np.isnan(column)])
    feature = replace(feature, absent=1 - len(values) / len(column))
    distinct, counts = np.unique(values, return_counts=True)
    if feature.categories is not None:
        return replace(
            feature,
            categories=tuple(feature.categories[int(code)] for code in distinct),
            typical=float(counts.argmax()),
            ranks=tuple((counts / len(values)).tolist()),
        )
    # Quantiles of the distinct values keep a rare flag or a mostly-zero dose from going flat.
    knots = np.union1d(
        np.quantile(values, LEVELS, method="nearest"),
        np.quantile(distinct, [0.02, 0.98], method="nearest"),
    )
    ranks = (values.searchsorted(knots) + values.searchsorted(knots, "right")) / (2 * len(values))
    return replace(
        feature,
        typical=_short(values[len(values) // 2]),
        knots=tuple(map(_short, knots)),
        ranks=tuple(ranks.tolist()),
    )


def _short(value: np.floating) -> float:
    """The shortest decimal that is the same float32: 1.8, not 1.7999999523."""
    return float(str(value))
