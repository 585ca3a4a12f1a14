"""Which cases are one patient's, by their ids and by their values, so that no test case is seen."""

import weakref
from dataclasses import dataclass

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.ids import NO_ID, fold_ids
from datamodules.core.linkage import links
from datamodules.core.seen import digests

MOST_JOINED = 100
"""More records of one kind than this are a blank form or a common profile, and no one person."""
MOST_REPEATED, FEWEST_REPEATED = 0.05, 5
"""The share and the number of test cases from which a test file is refused, and not mended."""
STANDARD_ERRORS = 5


@dataclass(frozen=True)
class Patients:
    """[case] codes from 0, in the order of the patients' ids."""

    named: np.ndarray
    """By id, however it is spelt."""
    linked: np.ndarray
    """The same, after those whose cases are too alike to be different people are joined."""

    @property
    def joined(self) -> int:
        """How many ids turned out to be another's."""
        return int(self.named.max() - self.linked.max())


_found: dict[int, Patients] = {}
"""By a living cohort's `id`, since every fold asks again."""


def patients_in(cohort: Cohort) -> Patients:
    if id(cohort) not in _found:
        named = _by_id(cohort.patients)
        _found[id(cohort)] = Patients(named, _joined(named, *links([cohort], named)))
        weakref.finalize(cohort, _found.pop, id(cohort))
    return _found[id(cohort)]


def patients_by_id(cohort: Cohort) -> pd.Series:
    return pd.Series(patients_in(cohort).linked, cohort.ids)


def also_tested(cohort: Cohort, tested: Cohort) -> np.ndarray:
    """[case] those of patients who seem to be in the test file too. If many are, it is refused."""
    _refuse_shared_ids(cohort, tested)
    if tested.labels is None:
        return np.zeros(len(cohort), dtype=bool)
    named = patients_in(cohort).named
    named = np.r_[named, _by_id(tested.patients) + named.max() + 1]
    ours, theirs = np.split(_joined(named, *links([cohort, tested], named)), [len(cohort)])
    repeated = np.isin(theirs, ours)
    if repeated.sum() < (most := max(MOST_REPEATED * len(tested), FEWEST_REPEATED)):
        repeated |= _copies(cohort, tested)
    if repeated.sum() >= min(most, len(tested)):
        raise InputError(
            f"{repeated.sum()} of the {len(tested)} cases in data.test_path, such as "
            f"'{tested.ids[repeated.argmax()]}', are copies or near copies of cases in data.path, "
            "so their scores would mislead. Remove those patients from one of the two."
        )
    return np.isin(ours, theirs)


def _refuse_shared_ids(cohort: Cohort, tested: Cohort) -> None:
    is_named = ~np.strings.startswith(tested.patients.astype(str), NO_ID)
    is_shared = fold_ids(tested.patients).isin(fold_ids(cohort.patients)).to_numpy()
    if len(shared := np.unique(tested.patients[is_shared & is_named])):
        raise InputError(
            f"{len(shared)} patients, such as '{shared[0]}', are in both data.path and "
            "data.test_path. Remove them from one, or change the ids if they are different people."
        )


def _copies(cohort: Cohort, tested: Cohort) -> np.ndarray:
    """[test case] exact copies, where no single one is telling but there are too many for chance.

    A new case equals one that is unique in `cohort` about as often as a case of `cohort` has
    exactly one equal there (Good 1953).
    """
    names = [feature.name for feature in cohort.layout.features]
    ours, theirs = (digests(each, np.arange(len(each)), names) for each in (cohort, tested))
    distinct, counts = np.unique_counts(ours)
    matches = np.isin(theirs, distinct[counts == 1])
    pairs, ratio = (counts == 2).sum() + 1, len(tested) / len(cohort)
    expected = 2 * pairs * ratio
    spread = np.sqrt(expected + expected**2 / pairs)
    return np.asarray(matches & (len(set(theirs[matches])) > expected + STANDARD_ERRORS * spread))


def _by_id(patients: np.ndarray) -> np.ndarray:
    distinct, code = np.unique(patients, return_inverse=True)
    return np.asarray(pd.factorize(fold_ids(distinct))[0][code])


def _joined(patients: np.ndarray, sure: np.ndarray, likely: np.ndarray) -> np.ndarray:
    """Where likely links chain too many together, only the sure ones count, and then none."""
    if not len(likely):
        return patients
    count = patients.max() + 1
    joined = np.arange(count)
    for level, pairs in enumerate((sure, likely), 1):
        group = _groups(patients, pairs)
        joined = np.where(np.bincount(group)[group] > MOST_JOINED, joined, level * count + group)
    return np.asarray(pd.factorize(joined)[0][patients])


def _groups(patients: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Among a patient's thousands of EEG windows, a few that are like another's say nothing.
    cases = np.bincount(patients)
    linked = np.bincount(patients[np.unique(pairs)], minlength=len(cases))
    pairs = patients[pairs]
    pairs = pairs[(10 * linked >= cases)[pairs].any(1)]
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(cases),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])
