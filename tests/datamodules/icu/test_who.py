"""Who is in a study, and what is used of all that is known at admission."""

import numpy as np
import pandas as pd
import pytest

from datamodules.core.errors import InputError
from datamodules.icu.source import IcuSource
from datamodules.icu.study.where import Where
from tests.helpers import column, icu, write_physionet2012
from tests.icu_files import write_mimic
from wardlight.scoring import subgroups

KNOWN = pd.DataFrame(
    {
        "age": [50, 65, 80, np.nan],
        "sex": pd.Categorical(["Female", "Male", "Female", "Male"]),
        "diabetes": [1.0, 0, 0, 1],
        "admitted": pd.to_datetime(["2019-05-01", "2020-05-01", "2021-05-01", None]),
    }
)
ROWS = [(stay, hour + 0.5, "heart_rate", 80) for stay in "abcde" for hour in range(12)]
STAYS = {
    "stay": list("abcde"),
    "patient": list("ppqrs"),
    "admission_time": [f"2024-0{month}-01 08:00" for month in (5, 1, 1, 1, 1)],
    "age": [70, 70, 50, None, 70],
    "discharge_time": [12, 12, 12, 12, 5],
    "death_time": [None, 20, None, None, None],
    "ward": list("NSNSN"),
    "length of stay": 1,
}


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("age >= 65", [False, True, True, None]),
        ("not age > 65", [True, True, False, None]),
        ("60 < Age <= 65", [False, True, False, None]),
        ("age BETWEEN 50 AND 65", [True, True, False, None]),
        ("age > 60 & sex == 'female'", [False, False, True, False]),
        ("age > 70 OR sex = male", [False, True, True, True]),
        ('sex not in ["MALE"]', [True, False, True, False]),
        ("age is not null and diabetes", [True, False, False, False]),
        ("diabetes <> yes", [False, True, True, False]),
        ("admitted < '2020-01-01'", [True, False, False, None]),
    ],
)
def test_a_filter_means_what_it_says(text, truth):
    assert Where(text).holds(KNOWN).array.equals(pd.array(truth, "boolean"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("len(sex) > 1", "cannot be"),
        ("age.real > 1", "cannot be"),
        ("age > (select 1)", "cannot be"),
        ("age", "cannot be"),
        ("agee > 1", "Did you mean 'age'"),
        ("sex == 'Femal'", "Did you mean 'Female'"),
        ("age > 'old'", "cannot be compared"),
        ("sex > 'Male'", "holds words"),
    ],
)
def test_a_filter_only_compares_columns(text, message):
    with pytest.raises(InputError, match=message):
        Where(text).holds(KNOWN)


def test_each_step_is_counted_in_order():
    cohort = icu(ROWS, STAYS, where="age > 65", first_stays=True, min_hours=6, horizon=10)
    assert list(cohort.flow.items()) == [
        ("stays in the source", 5),
        ("stays that are not the patient's first", 1),
        ("stays that do not meet age > 65", 1),
        ("stays for which age > 65 is not known", 1),
        ("stays that end within the first 6 hours", 1),
    ]
    # Until hour 6 nobody knew that the stay would last so long, and at hour 12 it is over.
    assert (cohort.ids.tolist(), cohort.labels.tolist()) == (["b"], [-1] * 5 + [0] * 4 + [1] * 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"where": "death_time > 0"}, "learnt after admission"),
        ({"where": "length_of_stay > 2"}, "learnt after admission"),
        ({"subgroups": ("discharge_time",)}, "learnt after admission"),
        ({"min_hours": 10, "at": 6}, "nobody knows"),
        ({"where": "age > 99"}, r"4 stays that do not meet age > 99.*data\.where"),
        ({"where": "age < 60"}, "None of the study's 1 stays has death"),
        ({"outcome": "aki"}, "does not have: creatinine"),
        ({"outcome": "akki"}, "Did you mean 'aki'"),
        ({"outcome": "death", "stage": 2}, "data.outcome=aki"),
        ({"outcome": "aki", "target": "ward"}, "Drop one"),
        ({"target_type": "number"}, "does not suit"),
    ],
)
def test_a_mistaken_study_stops(settings, message):
    with pytest.raises(InputError, match=message):
        icu(ROWS, STAYS, **settings)


def test_new_data_is_not_filtered():
    source, rows = IcuSource(where="age > 65"), pd.DataFrame(ROWS)
    rows.columns = ["stay", "time", "variable", "value"]
    like = source.read(rows, pd.DataFrame(STAYS)).layout
    assert source.read(rows, labelled=False, like=like).lengths.tolist() == [12] * 5


def test_a_published_source_takes_the_same_settings(tmp_path):
    names = {"drop": ("Race", "map", "sex"), "static": ("stay_number",), "subgroups": ("sex",)}
    source = IcuSource(where="age >= 54", split="sex", **names)
    cohort = source.read(write_mimic(tmp_path / "mimic"))
    inputs = {feature.name for feature in cohort.layout.features}
    assert "stay_number" in inputs
    assert not inputs & {"race", "map", "sex"}
    assert list(cohort.flow.values()) == [12, 1, 4]
    sexes = ["female", "male"] * 3 + ["female"]
    assert cohort.sets.tolist() == sexes
    assert [own.tolist() for _, own in subgroups.groupings(cohort, ["sex"])] == [sexes]
    write_physionet2012(tmp_path / "2012")
    with pytest.raises(InputError, match="no 'hearth_rate'"):
        IcuSource(drop=("hearth_rate",)).read(tmp_path / "2012")


def test_a_unit_inside_a_cell_is_converted():
    stays = pd.DataFrame({"stay": ["a"], "died": [0], "admission_weight": ["80000 g"]})
    wide = pd.DataFrame({"stay": "a", "time": ["60 min", "120 min"], "norepinephrine": "0.48 mg/h"})
    long = wide.melt(["stay", "time"])
    for rows in (wide, long):
        cohort = IcuSource().read(rows, stays)
        np.testing.assert_allclose(column(cohort, "norepinephrine"), [0.1, 0.1])


def test_an_outcome_is_derived_from_what_is_dropped_by_the_files_name():
    rows = pd.DataFrame({"stay_id": "a", "time": range(9), "hr": 80, "crea": [0.9] * 6 + [2] * 3})
    cohort = IcuSource(mapping="eicu_demo", outcome="aki", horizon=2, drop=("crea",)).read(rows)
    assert cohort.labels.tolist() == [0] * 4 + [1] * 2
    assert [feature.name for feature in cohort.layout.series] == ["heart_rate"]
