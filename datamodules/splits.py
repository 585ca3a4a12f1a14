"""Splits by patient, stratified by outcome."""

from dataclasses import dataclass

import numpy as np

from datamodules.cohort import Cohort
from datamodules.errors import InputError


@dataclass(frozen=True)
class Split:
    """Positions in the cohort. A patient's cases are all in one part."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def split_patients(
    cohort: Cohort, *, seed: int, validation: float, test: float, folds: int = 1, fold: int = 0
) -> Split:
    """With several folds, `fold` is the test part. `validation` is a share of the rest."""
    if not (0 < validation < 1 and 0 <= test < 1):
        raise InputError("data.validation_share and data.test_share must lie between 0 and 1.")
    patients, patient_of = np.unique(cohort.patients, return_inverse=True)
    outcome = np.zeros(len(patients), dtype=np.int64)
    np.maximum.at(outcome, patient_of, cohort.outcomes())
    in_test, in_validation = np.zeros((2, len(patients)), dtype=bool)
    needed = max(folds, 3)
    for code, name in enumerate(cohort.layout.task.classes):
        members = np.random.default_rng([seed, code]).permutation(np.flatnonzero(outcome == code))
        if len(members) < needed:
            raise InputError(
                f"Only {len(members)} patients are of class '{name}', and splitting needs "
                f"{needed} of each class. Check the outcome, add patients or use fewer folds."
            )
        held = members[fold::folds] if folds > 1 else members[: _count(test, len(members), 2)]
        in_test[held] = True
        rest = np.random.default_rng([seed, code, fold]).permutation(members[~in_test[members]])
        in_validation[rest[: _count(validation, len(rest), 1)]] = True
    parts = ~(in_test | in_validation), in_validation, in_test
    return Split(*(np.flatnonzero(part[patient_of]) for part in parts))


def _count(share: float, total: int, spare: int) -> int:
    """At least one of `total` unless the share is zero, leaving `spare` for the other parts."""
    return min(max(round(share * total), 1), total - spare) if share else 0
