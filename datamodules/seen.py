"""Which cases a model has learned from, as digests from which no value can be read back.

A digest covers a case's values by feature name, and not its id: ids repeat between hospitals, and
a copy under a new id is still the same patient.
"""

import base64
import zlib
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from pandas.util import hash_array

from datamodules.cohort import Cohort
from datamodules.errors import InputError
from datamodules.schema import Feature, fold_name

FIRST_HOURS = 24
"""Of a stay, so that a record that is cut or labelled otherwise is still known."""
SPREAD_STEPS = 128
CASES_AT_ONCE = 4096
Seen = dict[str, Any]
"""`features`, their `digests` in base 64, and the share of `twins` among those cases."""


def remember(cohort: Cohort, cases: np.ndarray, features: Collection[str]) -> Seen:
    distinct, counts = np.unique(_digests(cohort, cases, features), return_counts=True)
    return {
        "features": sorted(features),
        "twins": float(counts[counts > 1].sum() / max(len(cases), 1)),
        "digests": base64.b64encode(distinct.astype("<u8").tobytes()).decode(),
    }


def refuse_seen(seen: Iterable[Seen], cohort: Cohort, cases: np.ndarray, model: str) -> None:
    """Different patients can have equal records, so as many as the training data had may match."""
    for each in seen:
        known = np.frombuffer(base64.b64decode(each["digests"]), "<u8")
        matches = cases[np.isin(_digests(cohort, cases, each["features"]), known)]
        expected = each["twins"] * len(cases)
        if len(matches) > expected + 4 * np.sqrt(expected):
            raise InputError(
                f"{model} was trained on {len(matches)} of the {len(cases)} test cases, such as "
                f"'{cohort.ids[matches[0]]}', so their scores would mislead. Remove those patients."
            )


def _digests(cohort: Cohort, cases: np.ndarray, features: Collection[str]) -> np.ndarray:
    layout, parts = cohort.layout, []
    for own in np.array_split(cases, 1 + len(cases) // CASES_AT_ONCE):
        lengths = (cohort.offsets[own + 1] - cohort.offsets[own])[:, None]
        steps = np.arange(
            min(FIRST_HOURS if layout.task.hourly else SPREAD_STEPS, lengths.max(initial=1))
        )
        steps = steps * (1 if layout.task.hourly else 1 + lengths // SPREAD_STEPS)
        rows = cohort.offsets[own, None] + np.minimum(steps, lengths - 1)
        by_step = _sum(cohort.series[rows], layout.series, features) * (steps < lengths)
        series = (by_step * (_mix(steps.astype(np.uint64) + 1) | 1)).sum(1)
        parts.append(_mix(series + _sum(cohort.static[own], layout.static, features)))
    return np.concatenate(parts)


def _sum(values: np.ndarray, columns: tuple[Feature, ...], wanted: Collection[str]) -> np.ndarray:
    """[..., feature] -> [...], to which a missing value adds nothing."""
    total = np.zeros(values.shape[:-1], dtype=np.uint64)
    for position, feature in enumerate(columns):
        if feature.name in wanted:
            column = values[..., position].astype(np.float32)
            given = ~np.isnan(column) & (column != feature.default)
            bits = column[given].view(np.uint32).astype(np.uint64)
            if feature.categories is not None:
                names = [zlib.crc32(fold_name(name).encode()) for name in feature.categories]
                bits = np.array(names, dtype=np.uint64)[column[given].astype(np.int64)]
            total[given] += _mix(bits + np.uint64(zlib.crc32(feature.name.encode()) << 32))
    return total


def _mix(bits: np.ndarray) -> np.ndarray:
    return np.asarray(hash_array(bits.ravel())).reshape(bits.shape)
