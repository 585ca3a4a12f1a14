from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from datamodules.core.columns import Columns
from datamodules.core.errors import InputError
from datamodules.io.tables import Dialect
from datamodules.module import CohortDataModule
from datamodules.table.simulator import simulate
from datamodules.table.source import TableSource

SOURCE = TableSource("died")
INPUTS = ["age", "albumin", "creatinine", "smoker", "sodium", "ward"]


@pytest.fixture
def table():
    return simulate(300)


def test_ids_row_numbers_dates_and_free_text_are_no_inputs(table):
    extra = {
        "n": range(300),
        "RecordNo": np.arange(300) * 7,
        "seen": pd.date_range("2024-01-01", periods=300),
        "remark": [f"note {i}" for i in range(300)],
    }
    cohort = SOURCE.read(table.assign(**extra))
    assert [feature.name for feature in cohort.layout.static] == INPUTS
    assert all(cohort.audit[name].startswith("not used") for name in extra)
    assert cohort.audit["albumin"].endswith(f"{table['albumin'].isna().sum()} missing")


@pytest.mark.parametrize(("name", "setting"), [("patient_id", None), ("who", "Who")])
def test_a_patients_rows_stay_on_one_side(table, name, setting):
    table = table.drop(columns="patient_id").assign(**{name: np.arange(300) // 3})
    cohort = replace(SOURCE, id=setting).read(table)
    data = CohortDataModule(cohort)
    assert not set(data.cases["test"] // 3) & set(data.cases["train"] // 3)
    assert cohort.ids[:4].tolist() == ["0#1", "0#2", "0#3", "1#1"]


@pytest.mark.parametrize(
    ("name", "first"),
    [("NHS Number", 1), ("Hospital No", 1), ("PatNr", 1), ("Study ID", 1), ("who", 4_010_232_137)],
)
def test_an_id_of_any_usual_form_keeps_a_patient_together(table, name, first):
    table = table.drop(columns="patient_id").assign(**{name: first + np.arange(300) // 3 * 7})
    others = {"Site ID": np.arange(300) % 4, "Doctor ID": np.arange(300) % 25}
    cohort = SOURCE.read(table.assign(**others))
    assert [feature.name for feature in cohort.layout.static] == INPUTS
    assert pd.factorize(cohort.patients)[0].tolist() == (np.arange(300) // 3).tolist()


def test_the_id_that_joins_most_rows_counts_though_some_lack_it(table):
    table["MRN"] = pd.Series(np.arange(300) // 3).mask(np.arange(300) < 3)
    patients = SOURCE.read(table).patients
    assert pd.factorize(patients)[0].tolist() == [0, 1, 2, *(np.arange(297) // 3 + 3)]


def test_a_column_that_settles_the_age_may_be_the_patient(table):
    table = table.drop(columns="patient_id")
    table = table.assign(fiche=np.arange(300) // 3 * 7, age=table["age"][:100].repeat(3).array)
    with pytest.raises(InputError, match=r"same 'fiche' have the same 'age'.*data\.id=fiche"):
        SOURCE.read(table)
    assert len(set(replace(SOURCE, id="fiche").read(table).patients)) == 100
    assert len(set(replace(SOURCE, columns=Columns(keep=("fiche",))).read(table).patients)) == 300


def test_copies_of_a_row_are_one_patient_unless_rows_are_often_alike(table):
    table = table.drop(columns="patient_id").assign(platelets=np.arange(300) * 311)
    cohort = SOURCE.read(pd.concat([table] * 3))
    assert pd.factorize(cohort.patients)[0].tolist() == [*range(300)] * 3
    assert len(set(SOURCE.read(table[["smoker", "ward", "died"]]).patients)) == 300


def test_a_laboratorys_limits_are_numbers_if_the_user_says_so(table):
    table["crp"] = ["<5", "< 5", "12.5", ">=300"] * 75
    with pytest.raises(InputError, match=r"'<5' is not a number.*data\.limits=true"):
        SOURCE.read(table)
    cohort = replace(SOURCE, dialect=Dialect(limits=True)).read(table)
    assert cohort.static[:4, 3].tolist() == [5, 5, 12.5, 300]


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("follow_up_months", lambda t: t["sodium"]),
        ("LOS", lambda t: t["sodium"]),
        ("DischargeTo", lambda t: t["ward"]),
        ("score", lambda t: t["died"] * 9 + t["creatinine"]),
        ("cause", lambda t: t["ward"].where(t["died"] == 1)),
        ("autopsy_weight", lambda t: t["age"].where(t["died"] == 1)),
    ],
)
def test_a_leak_stops_the_run_until_it_is_dropped_or_kept(table, name, make):
    table[name] = make(table)
    with pytest.raises(InputError, match=f"^'{name}' .*data.drop=\\[{name}\\]"):
        SOURCE.read(table)
    dropped, kept = (replace(SOURCE, columns=Columns(**{key: (name,)})) for key in ("drop", "keep"))
    assert [len(source.read(table).layout.static) for source in (dropped, kept)] == [6, 7]


def test_prothrombin_time_is_no_follow_up(table):
    assert len(SOURCE.read(table.assign(prothrombin_time=table["sodium"])).layout.static) == 7


def test_the_event_is_inferred_only_where_it_is_plain(table):
    plain = SOURCE.read(table)
    for words in (["no", "Yes"], [False, True], ["0.0", "1.0"]):
        cohort = SOURCE.read(table.assign(died=np.array(words)[table["died"]]))
        assert (cohort.layout, cohort.digest()) == (plain.layout, plain.digest())
    worded = table.assign(died=np.array(["well", "dead"])[table["died"]])
    with pytest.raises(InputError, match=r"data\.positive"):
        SOURCE.read(worded)
    cohort = replace(SOURCE, positive="Dead").read(worded)
    assert (cohort.layout.task.classes, cohort.digest()) == (("well", "dead"), plain.digest())


def test_the_users_own_split(table):
    def tested(column, **settings):
        cohort = replace(SOURCE, split="part").read(table.assign(part=column))
        assert len(cohort.layout.static) == 6
        return CohortDataModule(cohort, **settings).cases["test"]

    assert tested(["Train"] * 250 + ["test"] * 50).tolist() == list(range(250, 300))
    assert tested(pd.date_range("2024-01-01", periods=300)[::-1]).tolist() == list(range(60))
    sites = np.arange(300) % 3
    assert sorted(int(s) for f in range(3) for s in set(sites[tested(sites, folds=3, fold=f)])) == [
        0,
        1,
        2,
    ]


def test_smote_balances_the_training_rows_alone_and_keeps_categories_whole(table):
    cohort = SOURCE.read(table.assign(diabetic=np.arange(300) % 2))
    plain, data = CohortDataModule(cohort), CohortDataModule(cohort, smote=True)
    made = next(data.batches("fitting"))
    assert made.labels.float().mean() == 0.5
    assert set(made.static[:, [3, 4, 6]].flatten().tolist()) == {0, 1, 2}
    assert 0.05 < made.static[:, 1].isnan().float().mean() < 0.35
    for part in ("validation", "test"):
        np.testing.assert_array_equal(
            next(data.batches(part)).static, next(plain.batches(part)).static
        )


def test_the_real_tables(real_data):
    with pytest.raises(InputError, match=r"data\.drop=\[time\]"):
        TableSource("DEATH_EVENT").read(real_data / "heart-failure")
    with pytest.raises(InputError, match=r"data\.drop=\[N_Days\]"):
        TableSource("Status").read(real_data / "tables/cirrhosis.csv")
    (workbook,) = (real_data / "tables").glob("*.xlsx")
    with pytest.raises(InputError, match="'not available' is not a number"):
        TableSource("Classification").read(workbook)
    with pytest.raises(InputError, match="'Diagnosis' alone"):
        TableSource("Classification", dialect=Dialect(missing=("not available",))).read(workbook)
