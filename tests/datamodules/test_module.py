from dataclasses import replace

import numpy as np
import pytest

from datamodules.core.collate import UNSEEN, Collator
from datamodules.core.errors import InputError
from datamodules.core.fitting import fit_schema
from datamodules.core.sampling import Batches
from datamodules.core.splits import split_patients
from datamodules.module import CohortDataModule
from tests.helpers import icu


def test_folds_keep_patients_whole_and_test_each_once(cohort):
    shared = replace(cohort, patients=(np.arange(len(cohort)) // 3).astype(str))
    tested = []
    for fold in range(5):
        split = split_patients(shared, seed=3, validation=0.2, test=0, folds=5, fold=fold)
        parts = [set(shared.patients[p]) for p in (split.train, split.validation, split.test)]
        assert sum(map(len, parts)) == len(set.union(*parts)) == 100
        tested += split.test.tolist()
    assert sorted(tested) == list(range(len(cohort)))


def test_the_schema_sees_training_patients_only(cohort, data):
    held = np.r_[data.cases["test"], data.cases["validation"]]
    series, static = cohort.series.copy(), cohort.static.copy()
    series[cohort.rows(held)] *= 3
    static[held] = np.nan
    assert CohortDataModule(replace(cohort, series=series, static=static)).schema == data.schema


def test_a_patient_in_both_sets_is_refused(cohort):
    with pytest.raises(InputError, match=r"both data\.path and data\.test_path"):
        CohortDataModule(cohort, cohort)


def test_too_few_events_are_refused(cohort):
    with pytest.raises(InputError, match="Only 0 patients are of class 'death'"):
        CohortDataModule(replace(cohort, labels=np.zeros_like(cohort.labels)))


def test_ranks_share_every_trace_with_little_padding(modules):
    cohort = modules["event_log"].collators["train"].cohort
    ranks = [Batches(cohort, np.arange(300), 16, 0, rank, 3) for rank in range(3)]
    batches = [list(rank) for rank in ranks]
    assert {len(own) for own in batches} == {len(ranks[0])}
    assert {case for own in batches for batch in own for case in batch} == set(range(300))
    padded = sum(len(batch) * cohort.lengths[batch].max() for batch in ranks[0])
    assert padded < 1.4 * sum(cohort.lengths[batch].sum() for batch in ranks[0])
    ranks[0].set_epoch(1)
    assert list(ranks[0]) != batches[0]


def test_a_batch_of_stays_is_as_mixed_in_length_as_the_cohort(cohort):
    spreads = [cohort.lengths[batch].std() for batch in Batches(cohort, np.arange(300), 32, 0)]
    assert np.mean(spreads) > 0.85 * cohort.lengths.std()


def test_features_and_categories_match_by_name():
    stays = {"stay": ["a", "b"], "died": [0, 1]}
    first = icu([("a", 1, "gcs", 9), ("b", 1, "map", 80)], stays | {"sex": ["f", "m"]})
    second = icu([("a", 1, "gcs", 7), ("b", 1, "ph", 7)], stays | {"sex": ["M", "other"]})
    batch = Collator(second, fit_schema(first, np.arange(2)))[[0, 1]]
    np.testing.assert_array_equal(batch.series[:, 0], [[np.nan, 7], [np.nan, np.nan]])
    assert batch.static[:, 0].tolist() == [1, UNSEEN]
