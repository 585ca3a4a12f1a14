"""Splits by patient, stratified by outcome."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError

PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "tuning", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "held_out"), "test"),
}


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
    outcomes, classes = cohort.outcomes(), cohort.layout.task.classes
    np.maximum.at(outcome, patient_of, outcomes)
    in_test, in_validation = np.zeros((2, len(patients)), dtype=bool)
    in_own_test = _own_parts(cohort, patient_of, in_test, in_validation, seed, test, folds, fold)
    has_validation = in_validation.any()
    needed = max(folds, 3)
    for code, name in enumerate(classes):
        if (count := len(np.unique(patient_of[outcomes == code]))) < needed:
            raise InputError(
                f"Only {count} patients are of class '{name}', and splitting needs "
                f"{needed} of each class. Check the outcome, add patients or use fewer folds."
            )
    # Patients with many cases, as in EEG, may nearly all have the event in one of them.
    sizes = np.bincount(outcome)
    outcome[sizes[outcome] < needed] = sizes.argmax()
    for code in np.unique(outcome).tolist():
        members = np.random.default_rng([seed, code]).permutation(np.flatnonzero(outcome == code))
        if not in_own_test:
            in_test[
                members[fold::folds] if folds > 1 else members[: _count(test, len(members), 2)]
            ] = True
        rest = np.random.default_rng([seed, code, fold]).permutation(members[~in_test[members]])
        if not has_validation:
            in_validation[rest[: _count(validation, len(rest), 1)]] = True
    parts = ~(in_test | in_validation), in_validation, in_test
    for code in np.setdiff1d(outcomes, outcomes[parts[0][patient_of]]):
        raise InputError(f"The split leaves no '{classes[code]}' to train on. Split another way.")
    return Split(*(np.flatnonzero(part[patient_of]) for part in parts))


def _own_parts(
    cohort: Cohort,
    patient_of: np.ndarray,
    in_test: np.ndarray,
    in_validation: np.ndarray,
    seed: int,
    test: float,
    folds: int,
    fold: int,
) -> bool:
    """Mark the patients whom the user's own split holds back, and say whether there is one."""
    sets = cohort.sets
    if sets is None or (not test and folds == 1 and not np.isin(sets, list(PARTS)).all()):
        return False
    is_time = sets.dtype.kind == "f"
    named = not is_time and np.isin(sets, list(PARTS)).all()
    if folds > 1 and (is_time or named):
        raise InputError("data.split fixes the test patients, so there are no folds. Drop one.")
    if is_time:
        first = np.full(len(in_test), np.inf)
        np.minimum.at(first, patient_of, sets)
        in_test[:] = first > np.quantile(first, 1 - test, method="lower")
    elif named:
        part = np.array([PARTS[name] for name in sets])
        in_test[patient_of[part == "test"]] = True
        in_validation[patient_of[part == "validation"]] = True
        if len(mixed := patient_of[(part == "test") != in_test[patient_of]]):
            patient = cohort.patients[np.argmax(patient_of == mixed[0])]
            raise InputError(f"data.split puts patient '{patient}' on both sides. Correct it.")
    else:
        sites = np.random.default_rng(seed).permutation(np.unique(sets))
        if len(sites) < max(folds, 2):
            raise InputError(f"data.split has only {len(sites)} sites. Use fewer folds.")
        # A patient seen at several sites goes with the first of them.
        site = sets[np.unique(patient_of, return_index=True)[1]]
        held = sites[fold::folds] if folds > 1 else sites[: _count(test, len(sites), 1)]
        in_test[:] = np.isin(site, held)
    if test and not in_test.any():
        raise InputError("data.split leaves no patient to test on. Check that column.")
    return True


def inner_splits(cohort: Cohort, cases: np.ndarray, folds: int, seed: int) -> Iterator[Split]:
    """Cross-validation within `cases`, by patient: each is a validation case once."""
    _, patient_of = np.unique(cohort.patients[cases], return_inverse=True)
    outcome = np.zeros(patient_of.max() + 1, dtype=np.int64)
    np.maximum.at(outcome, patient_of, cohort.outcomes()[cases])
    order = np.lexsort((np.random.default_rng(seed).random(len(outcome)), outcome))
    turn = np.argsort(order)[patient_of] % folds
    for fold in np.unique(turn):
        yield Split(cases[turn != fold], cases[turn == fold], cases[:0])


def _count(share: float, total: int, spare: int) -> int:
    """At least one of `total` unless the share is zero, leaving `spare` for the other parts."""
    return min(max(round(share * total), 1), total - spare) if share else 0
