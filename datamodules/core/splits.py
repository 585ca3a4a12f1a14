"""Splits by patient, stratified by outcome."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.patients import patients_in

PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "tuning", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "held_out"), "test"),
}
STRADDLING = "cases of patients who are on both sides of data.split"
REPEATED = "training cases of patients who are also tested"


@dataclass(frozen=True)
class Split:
    """Positions in the cohort. A patient's cases are all in one part."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    left_out: dict[str, int] = field(default_factory=dict)
    """The number of cases that are in no part, by their cause."""
    joined: int = 0
    """The number of ids that count as another's, since their cases are copies or near copies."""

    def without(self, cases: np.ndarray, reason: str) -> Split:
        """Do not learn from the [case] marked ones."""
        train, validation = (part[~cases[part]] for part in (self.train, self.validation))
        lost = len(self.train) + len(self.validation) - len(train) - len(validation)
        left_out = self.left_out | ({reason: lost} if lost else {})
        return Split(train, validation, self.test, left_out, self.joined)


def split_patients(
    cohort: Cohort, *, seed: int, validation: float, test: float, folds: int = 1, fold: int = 0
) -> Split:
    """With several folds, `fold` is the test part. `validation` is a share of the rest."""
    if not (0 < validation < 1 and 0 <= test < 1):
        raise InputError("data.validation_share and data.test_share must lie between 0 and 1.")
    patients = patients_in(cohort)
    patient_of, outcomes, classes = patients.linked, cohort.outcomes(), cohort.layout.task.classes
    outcome = np.zeros(patient_of.max() + 1, dtype=np.int64)
    np.maximum.at(outcome, patient_of, outcomes)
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

    own = _own_split(cohort, seed, test, folds, fold)
    in_test, in_validation = np.zeros((2, len(outcome)), dtype=bool)
    if own is not None:
        in_test[patient_of[own.test]] = in_validation[patient_of[own.validation]] = True
    has_validation = in_validation.any()
    for code in np.unique(outcome).tolist():
        members = np.random.default_rng([seed, code]).permutation(np.flatnonzero(outcome == code))
        if own is None:
            held = members[fold::folds] if folds > 1 else members[: _count(test, len(members), 2)]
            in_test[held] = True
        rest = np.random.default_rng([seed, code, fold]).permutation(members[~in_test[members]])
        if not has_validation:
            in_validation[rest[: _count(validation, len(rest), 1)]] = True
    parts = ~(in_test | in_validation), in_validation & ~in_test, in_test
    train, held, tested = (np.flatnonzero(part[patient_of]) for part in parts)
    left_out = {}
    if own is not None:
        tested = own.test
        if lost := len(cohort) - len(train) - len(held) - len(own.test):
            left_out[REPEATED] = lost
        if not _names_parts(cohort):
            straddling = np.isin(patient_of, patient_of[own.train]) & in_test[patient_of]
            tested = tested[~straddling[tested]]
            left_out = {STRADDLING: int(straddling.sum())} if straddling.any() else {}
        if (test or folds > 1) and not len(tested):
            raise InputError(
                "data.split leaves no patient to test on who is not also on the other side. "
                "Check that column."
            )
    split = Split(train, held, tested, left_out, patients.joined)
    check_classes(cohort, split)
    return split


def check_classes(cohort: Cohort, split: Split) -> None:
    outcomes = cohort.outcomes()
    for code in np.setdiff1d(outcomes, outcomes[split.train]):
        name = cohort.layout.task.classes[code]
        raise InputError(f"The split leaves no '{name}' to train on. Split another way.")


def _names_parts(cohort: Cohort) -> bool:
    sets = cohort.sets
    return sets is not None and sets.dtype.kind != "f" and bool(np.isin(sets, list(PARTS)).all())


def _own_split(cohort: Cohort, seed: int, test: float, folds: int, fold: int) -> Split | None:
    """Where `data.split` puts each case, whoever its patient is."""
    sets, named = cohort.sets, _names_parts(cohort)
    if sets is None or (not test and folds == 1 and not named):
        return None
    is_time, patient_of = sets.dtype.kind == "f", patients_in(cohort).named
    if folds > 1 and (is_time or named):
        raise InputError("data.split fixes the test patients, so there are no folds. Drop one.")
    in_validation = np.zeros(len(cohort), dtype=bool)
    if is_time:
        first = np.full(patient_of.max() + 1, np.inf)
        np.minimum.at(first, patient_of, sets)
        in_test = sets > np.quantile(first, 1 - test, method="lower")
    elif named:
        part = np.array([PARTS[name] for name in sets])
        in_test, in_validation = part == "test", part == "validation"
        if (mixed := in_test & np.isin(patient_of, patient_of[~in_test])).any():
            patient = cohort.patients[mixed.argmax()]
            raise InputError(f"data.split puts patient '{patient}' on both sides. Correct it.")
    else:
        sites = np.random.default_rng(seed).permutation(np.unique(sets))
        if len(sites) < max(folds, 2):
            raise InputError(f"data.split has only {len(sites)} sites. Use fewer folds.")
        held = sites[fold::folds] if folds > 1 else sites[: _count(test, len(sites), 1)]
        in_test = np.isin(sets, held)
    train = np.flatnonzero(~in_test & ~in_validation)
    return Split(train, np.flatnonzero(in_validation), np.flatnonzero(in_test))


def inner_splits(cohort: Cohort, cases: np.ndarray, folds: int, seed: int) -> Iterator[Split]:
    """Cross-validation within `cases`, by patient: each is a validation case once."""
    _, patient_of = np.unique(patients_in(cohort).linked[cases], return_inverse=True)
    outcome = np.zeros(patient_of.max() + 1, dtype=np.int64)
    np.maximum.at(outcome, patient_of, cohort.outcomes()[cases])
    order = np.lexsort((np.random.default_rng(seed).random(len(outcome)), outcome))
    turn = np.argsort(order)[patient_of] % folds
    for fold in np.unique(turn):
        yield Split(cases[turn != fold], cases[turn == fold], cases[:0])


def _count(share: float, total: int, spare: int) -> int:
    """At least one of `total` unless the share is zero, leaving `spare` for the other parts."""
    return min(max(round(share * total), 1), total - spare) if share else 0
