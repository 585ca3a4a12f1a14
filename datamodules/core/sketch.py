"""A case of any kind as one short row of values, by which it can be compared with others."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from pandas.util import hash_array

from datamodules.core.cohort import Cohort
from datamodules.core.names import fold_name
from datamodules.core.schema import ELAPSED, Feature

SERIES_VALUES = 47
"""Taken from a case's series. It is prime, so that those of an image are not all at one edge."""
SEARCHED_STEPS = 12
"""From the start of each part of a series, for a value that was measured."""

type Column = tuple[np.ndarray, bool]
"""[case] values, with NaN for missing, and whether they have an order."""


def sketch(cohorts: Sequence[Cohort]) -> Iterator[Column]:
    """The columns that these cohorts share, over the cases of one after another."""
    kinds = ({(f.name, f.categories is None) for f in each.layout.features} for each in cohorts)
    shared = {name for name, _ in set.intersection(*kinds)}
    for parts in zip(*(_columns(each, shared) for each in cohorts), strict=True):
        values, is_ordered = np.concatenate([part[0] for part in parts]), parts[0][1]
        if not is_ordered:
            # Numbered as they first occur, so that a code and its description come out alike.
            values = np.where(values == 0, np.nan, pd.factorize(values)[0])
        yield values, is_ordered


def _columns(cohort: Cohort, shared: set[str]) -> Iterator[Column]:
    # What happened in a trace is one column: its activities depend too much on each other.
    course = np.zeros(len(cohort), dtype=np.uint64)
    for position, feature in _by_name(cohort.layout.static):
        values = cohort.static[:, position]
        if feature.default is not None:
            count = np.nan_to_num(values - feature.default).astype(np.uint64)
            course += count * _hashed([feature.name])
        elif feature.name in shared:
            is_ordered = feature.categories is None
            yield (values if is_ordered else _words(feature, values)), is_ordered
    series = [pair for pair in _by_name(cohort.layout.series) if pair[1].name in shared]
    for position, feature in series:
        if feature.categories is not None:
            step = np.arange(len(cohort.series)) - cohort.offsets[:-1].repeat(cohort.lengths)
            words = _words(feature, cohort.series[:, position]) * (hash_array(step) | 1)
            course += np.add.reduceat(words, cohort.offsets[:-1])
    yield course, False
    if numbers := [pair for pair in series if pair[1].categories is None]:
        parts = max(SERIES_VALUES // len(numbers), 2)
        for part in range(parts):
            yield from ((values, True) for values in _first_values(cohort, numbers, part, parts).T)


def _first_values(
    cohort: Cohort, features: list[tuple[int, Feature]], part: int, parts: int
) -> np.ndarray:
    """[case, feature] the first that was measured in this part of each case."""
    start, end = (cohort.offsets[:-1] + cohort.lengths * i // parts for i in (part, part + 1))
    positions = [position for position, _ in features]
    found = np.full((len(cohort), len(features)), np.nan, dtype=np.float32)
    for step in range(SEARCHED_STEPS):
        cases = np.flatnonzero((start + step < end) & np.isnan(found).any(1))
        rows = start[cases] + step
        values = cohort.series[rows][:, positions].astype(np.float32)
        for i in (i for i, (_, feature) in enumerate(features) if feature.name == ELAPSED):
            before = np.maximum(rows - 1, cohort.offsets[cases])
            values[:, i] -= cohort.series[before, positions[i]]
            values[:, i] = np.where(before == rows, np.nan, values[:, i].round(4))
        found[cases] = np.where(np.isnan(found[cases]), values, found[cases])
    return found


def _by_name(features: Sequence[Feature]) -> list[tuple[int, Feature]]:
    return sorted(enumerate(features), key=lambda pair: pair[1].name)


def _words(feature: Feature, codes: np.ndarray) -> np.ndarray:
    """Categories as numbers that are the same in every file, with 0 for missing."""
    known = np.append(_hashed(feature.categories or ()), np.uint64(0))
    return np.asarray(known[np.nan_to_num(codes, nan=-1).astype(np.int64)])


def _hashed(names: Sequence[str]) -> np.ndarray:
    return np.asarray(hash_array(np.array([fold_name(name) for name in names], dtype=object)))
