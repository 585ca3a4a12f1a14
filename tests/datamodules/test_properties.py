"""Seeded property tests: each compares the product with the plainest loop that does its job."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from datamodules.core import batch as batches
from datamodules.core.cohort import Cohort
from datamodules.core.collate import Collator
from datamodules.core.errors import InputError
from datamodules.core.sampling import Batches
from datamodules.core.schema import Schema
from datamodules.core.splits import split_patients
from datamodules.core.task import Task
from datamodules.icu.source import IcuSource
from datamodules.io.files import read_table
from datamodules.io.tables import Dialect
from tests.helpers import column, icu

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)
words = st.text("abé ,;\"<'", min_size=1, max_size=6).map(lambda text: f"x{text}y")
numbers = st.none() | st.integers(-(10**7), 10**7).map(lambda n: n / 100)


def readings(low, high):
    return st.lists(
        st.tuples(st.integers(1, 200).map(lambda n: n / 4), st.integers(low, high)),
        min_size=1,
        max_size=20,
        unique_by=lambda pair: pair[0],
    )


@seeded
@given(
    rows=st.lists(st.tuples(words, numbers), min_size=3, max_size=8),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_a_table_reads_back_as_it_was_saved(
    rows, separator, decimal, end, encoding, tmp_path_factory
):
    frame = pd.DataFrame(rows, columns=["name", "value"]).astype({"value": float}).assign(more="z")
    file = tmp_path_factory.getbasetemp() / "saved.csv"
    frame.to_csv(
        file, sep=separator, decimal=decimal, lineterminator=end, encoding=encoding, index=False
    )
    table = read_table(file, Dialect(decimal=decimal))
    assert table.ids("name").tolist() == frame["name"].tolist()
    np.testing.assert_allclose(table.numbers("value"), frame["value"])


@seeded
@given(st.binary(max_size=60) | st.text('a1,;"\n\r. ', max_size=40).map(str.encode))
def test_any_bytes_are_a_table_or_one_message(tmp_path_factory, content):
    (file := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(content)
    try:
        assert len(read_table(file)) > 0
    except InputError as error:
        assert "any.csv" in str(error)


@seeded
@given(readings(60, 110), st.none() | st.integers(5, 240).map(lambda n: n / 4))
def test_hours_hold_their_means_and_the_label_follows_the_clock(taken, death):
    assume(death is None or min(time for time, _ in taken) <= death)
    cohort = icu([("a", t, "map", v) for t, v in taken], {"stay": ["a"], "death_time": [death]})
    for hour, (value, label) in enumerate(zip(column(cohort, "map"), cohort.labels, strict=True)):
        inside = [v for time, v in taken if hour < time <= hour + 1]
        assert value == pytest.approx(np.mean(inside) if inside else np.nan, nan_ok=True)
        assert label == (death is not None and death <= hour + 25)
        assert death is None or hour + 1 < death


@seeded
@given(readings(3, 15))
def test_sofa_is_the_worst_of_the_last_day(taken):
    table = IcuSource().sofa(
        pd.DataFrame(
            [("a", t, "gcs", v) for t, v in taken], columns=["stay", "time", "variable", "value"]
        )
    )
    assert len(table) == math.ceil(max(time for time, _ in taken))
    for hour, score in enumerate(table["cns"]):
        if day := [value for time, value in taken if hour - 23 < time <= hour + 1]:
            assert score == sum(min(day) < cut for cut in (15, 13, 10, 6))


@seeded
@given(size=st.integers(1, 70), ranks=st.integers(1, 4), cost=st.integers(0, 300))
def test_batches_and_their_parts_hold_each_case_whole(size, ranks, cost, data):
    collator, cases = data.collators["train"], data.cases["train"][:90]
    shares = [list(Batches(collator.cohort, cases, size, 0, rank, ranks)) for rank in range(ranks)]
    assert len(set(map(len, shares))) == 1
    assert {case for share in shares for group in share for case in group} == set(cases)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "PART_COSTS_STEPS", cost)
        parts = collator[shares[0][0]].by_length()
    assert sorted(torch.cat([part.index for part in parts]).tolist()) == sorted(shares[0][0])
    for part in parts:
        torch.testing.assert_close(vars(part), vars(collator[part.index.numpy()]), equal_nan=True)


@seeded
@given(
    st.lists(st.tuples(st.integers(0, 40), st.booleans()), min_size=40, max_size=90),
    st.integers(2, 4),
)
def test_folds_test_everyone_once_and_never_divide_a_patient(rows, folds):
    patients, labels = np.array(rows).T
    assume(all(len(set(patients[labels == code])) >= 8 for code in (0, 1)))
    layout = Schema(Task("y", ("0", "1")), (), ())
    cohort = Cohort.of_rows(
        layout, np.empty((len(rows), 0)), ids=np.arange(len(rows)), patients=patients, labels=labels
    )
    splits = [
        split_patients(cohort, seed=0, validation=0.2, test=0, folds=folds, fold=k)
        for k in range(folds)
    ]
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(rows)))
    for split in splits:
        parts = split.train, split.validation, split.test
        assert sum(len(set(patients[part])) for part in parts) == len(set(patients))


def test_a_worker_gets_the_cached_files_and_no_copy(tables, data):
    cohort = IcuSource().read(tables)
    sent = pickle.dumps(cohort)
    assert len(sent) < 1000 < len(pickle.dumps(replace(cohort, notes=[])))
    torch.testing.assert_close(
        *(Collator(c, data.schema)[[3]].series for c in (cohort, pickle.loads(sent))),
        equal_nan=True,
    )
