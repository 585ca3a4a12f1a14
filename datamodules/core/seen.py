"""Which cases a model has learned from, as digests.

A digest covers a case's values by feature name, and not its id: ids repeat between hospitals, and
a copy under a new id is still the same patient.
"""

import base64
import zlib
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from pandas.util import hash_array

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.core.schema import Feature, Schema

FIRST_HOURS = 24
"""Of a stay, so that a record that is cut or labelled otherwise is still known."""
SPREAD_STEPS = 128
CASES_AT_ONCE = 4096
GUESSABLE_BELOW = 160
"""Bits in a record. With fewer, trying every possible record against the digests would find it."""
STANDARD_ERRORS = 4


@dataclass(frozen=True)
class Seen:
    features: list[str]
    digests: str
    """Sorted and distinct, in base 64."""
    twins: float
    """The share of cases that equal another, and so of new cases that will match by chance."""
    guessable: bool
    public: bool
    modulus: int = 0
    """If set, digests are only remainders by it."""
    steps: int = 0
    """If set, every trace was cut to so many events, and others are compared by as many."""

    @classmethod
    def of(cls, cohort: Cohort, cases: np.ndarray, schema: Schema, public: bool) -> Seen:
        names = sorted(feature.name for feature in schema.features)
        distinct, counts = np.unique(digests(cohort, cases, names), return_counts=True)
        steps = float(np.median(cohort.lengths[cases]))
        bits = sum(np.log2(len(f.ranks)) for f in schema.static) + sum(
            np.log2(len(f.ranks))
            * steps
            / (f.every or 1)
            * (bool(f.every) or schema.task.kind != "icu")
            for f in schema.series
        )
        twins = float(counts[counts > 1].sum() / len(cases))
        guessable = bool(bits < GUESSABLE_BELOW)
        return cls(names, _packed(distinct), twins, guessable, public, steps=_prefix(cohort))

    def can_tell(self, cohort: Cohort) -> bool:
        """Whether a case that was seen would be known in this cohort."""
        given, cut = {feature.name for feature in cohort.layout.features}, _prefix(cohort)
        is_shorter = cut and (cut < self.steps or not self.steps)
        return self.twins <= 0.5 and set(self.features) <= given and not is_shorter

    @property
    def known(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.digests), "<u8")

    def to_share(self) -> Seen:
        """Guessable records keep so short a digest that half of all possible records match.

        That tells next to nothing of one patient, and still gives a set of them away.
        """
        if not self.guessable or self.modulus:
            return self
        modulus = int(len(self.known) / np.log(2)) + 1
        return replace(self, digests=_packed(np.unique(self.known % modulus)), modulus=modulus)

    def refuse(self, cohort: Cohort, cases: np.ndarray, model: str) -> None:
        """If more of these cases match than chance explains."""
        found, chance = digests(cohort, cases, self.features, self.steps), self.twins
        if self.modulus:
            found %= self.modulus
            chance += (1 - chance) * len(self.known) / self.modulus
        matches, expected = int(np.isin(found, self.known).sum()), chance * len(cases)
        if matches > expected + STANDARD_ERRORS * np.sqrt(expected * (1 - chance)):
            count = round((matches - expected) / (1 - chance))
            first = cohort.ids[cases[np.isin(found, self.known).argmax()]]
            raise InputError(
                f"{model} was trained on {'about ' * bool(chance)}{count} of the {len(cases)} test "
                f"cases{f', such as {first}' * (not self.modulus)}, so their scores would mislead. "
                "Remove those patients."
            )


def _packed(digests: np.ndarray) -> str:
    return base64.b64encode(digests.astype("<u8").tobytes()).decode()


def _prefix(cohort: Cohort) -> int:
    """The length at which traces were cut, as most of them then show, or 0."""
    lengths = cohort.lengths
    is_cut = cohort.layout.task.kind == "event_log" and np.median(lengths) == lengths.max()
    return int(lengths.max()) * bool(is_cut)


def digests(
    cohort: Cohort, cases: np.ndarray, features: Collection[str], cut: int = 0
) -> np.ndarray:
    """[case] of these features' values. Saved models hold them, so they must never change."""
    layout, parts = cohort.layout, []
    for own in np.array_split(cases, 1 + len(cases) // CASES_AT_ONCE):
        lengths = (cohort.offsets[own + 1] - cohort.offsets[own]).clip(0, cut or None)[:, None]
        steps = np.arange(
            min(FIRST_HOURS if layout.task.kind == "icu" else SPREAD_STEPS, lengths.max(initial=1))
        )
        steps = steps * (1 if layout.task.kind == "icu" else 1 + lengths // SPREAD_STEPS)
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
