"""Columns that are not what they seem: codes, dashes, names, pressures and one-hot groups."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from datamodules.core.collate import Collator
from datamodules.core.columns import Columns
from datamodules.core.errors import InputError
from datamodules.core.fitting import fit_schema
from datamodules.io.tables import Dialect
from datamodules.table.simulator import simulate
from datamodules.table.source import TableSource, aligned

SOURCE = TableSource("died")
ROWS = np.arange(120)


@pytest.fixture
def table():
    return simulate(120)


def with_dialect(**settings):
    return replace(SOURCE, dialect=Dialect(**settings))


def shown(cohort, name, schema=None):
    """A feature's values in words, as a model of that schema gets them."""
    schema = schema or cohort.layout
    position = [feature.name for feature in schema.static].index(name)
    values = Collator(cohort, schema)[np.arange(len(cohort))].static[:, position]
    return [schema.static[position].show(value) for value in values.tolist()]


@pytest.mark.parametrize("values", [["AA", "Aa", "aa"], ["-", "+", "++"]])
def test_case_and_dashes_can_be_categories_even_for_one_patient(table, values):
    table["test"] = values * 40
    cohort = SOURCE.read(table)
    schema = fit_schema(cohort, ROWS)
    assert shown(cohort, "test", schema) == values * 40
    for rows in ([0], [2], [0, 2]):
        new = SOURCE.read(table.iloc[rows], labelled=False, like=cohort.layout)
        assert shown(new, "test", schema) == [values[row] for row in rows]


def test_a_dash_is_a_class_only_where_it_is_the_usual_one(table):
    cohort = SOURCE.read(table.assign(died=["-", "-", "-", "A", "F", "K"] * 20))
    assert cohort.class_counts() == {"-": 60, "A": 20, "F": 20, "K": 20}
    cohort = SOURCE.read(table.assign(died=["-", "-", "0", "1"] * 30))
    assert cohort.exclusions == {"rows with no outcome": 60}


@pytest.mark.parametrize("word", ["unknown", "moved away", "99", "9"])
def test_no_answer_is_no_class(table, word):
    table["died"] = table["died"].astype(str).mask(ROWS < 12, word)
    with pytest.raises(InputError, match=f"data.missing=.'died={word}'"):
        SOURCE.read(table)
    cohort = with_dialect(missing=(f"died={word}",)).read(table)
    assert (cohort.layout.task.classes, len(cohort)) == (("0", "1"), 108)
    assert len(with_dialect(trust=("died",)).read(table).layout.task.classes) == 3


def test_a_test_that_was_mostly_not_done_is_still_a_number(table):
    table["troponin"] = np.where(ROWS < 70, "not done", (ROWS / 7).round(2).astype(str))
    with pytest.raises(InputError, match="'not done' is not a number"):
        SOURCE.read(table)
    assert with_dialect(missing=("not done",)).read(table).audit["troponin"].endswith("70 missing")


@pytest.mark.parametrize(("name", "code"), [("sodium", -99), ("sodium", 0), ("age", 999)])
def test_a_code_for_missing_stops_the_run(table, name, code):
    table = table.assign(births=ROWS % 4, **{name: table[name].mask(ROWS < 3, code)})
    with pytest.raises(InputError, match=f"data.missing=.'{name}={code}'.*data.trust"):
        SOURCE.read(table)
    cohort = with_dialect(missing=(f"{name}={code}",)).read(table)
    assert shown(cohort, name)[:3] == ["not recorded"] * 3
    assert shown(cohort, "births")[0] == "0"
    assert shown(with_dialect(trust=(name,)).read(table), name)[0] == str(code)
    assert len(with_dialect(missing=(str(code),)).read(table)) == 120


def test_personal_text_is_neither_used_nor_stored(table):
    person = ROWS // 3
    word = np.array([f"Zq{a}{b}" for a in "abcdefgh" for b in "aeiou"])[person]
    table = table.assign(
        patient_id=person,
        LastName=word[ROWS % 30],
        wer=word,
        seen_by=np.char.add("Dr ", word[ROWS * 7 % 120]),
        reach=np.char.add(word[ROWS % 12], "@example.org"),
        remark=np.where(person < 4, np.char.add("lives with ", word), "none"),
        drug_name=["aspirin", "heparin"] * 60,
    )
    cohort = SOURCE.read(table)
    assert {"drug_name", "remark"} < {feature.name for feature in cohort.layout.static}
    stored = [fit_schema(cohort, ROWS).to_dict(), cohort.audit]
    assert "Zq" not in json.dumps(stored)


def test_a_blood_pressure_is_two_numbers(table):
    table["BP"] = [f"{100 + row % 60}/{60 + row % 30}" for row in ROWS]
    cohort = SOURCE.read(table)
    assert (shown(cohort, "bp_systolic")[61], shown(cohort, "bp_diastolic")[61]) == ("101", "61")
    new = SOURCE.read(table[:2].assign(BP=["90 / 55", None]), labelled=False, like=cohort.layout)
    assert shown(new, "bp_diastolic") == ["55", "not recorded"]


@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_columns_are_one_feature(table, drop_first):
    table = table.assign(hx_gout=ROWS == 3, hx_stroke=ROWS == 5)
    coded = pd.get_dummies(table, columns=["smoker"], drop_first=drop_first)
    expected = table["smoker"].replace("current", "other" if drop_first else "current").tolist()
    cohort = SOURCE.read(coded)
    assert shown(cohort, "smoker") == expected
    assert {"hx_gout", "hx_stroke"} < {feature.name for feature in cohort.layout.static}
    new = SOURCE.read(coded[:1], labelled=False, like=cohort.layout)
    assert shown(new, "smoker", cohort.layout) == expected[:1]
    with pytest.raises(InputError, match="at most one may be 1"):
        SOURCE.read(coded.assign(smoker_never=1), labelled=False, like=cohort.layout)
    with pytest.raises(InputError, match="lacks the model's column 'smoker_never'"):
        SOURCE.read(coded.drop(columns="smoker_never"), labelled=False, like=cohort.layout)
    assert "smoker" in replace(SOURCE, columns=Columns(drop=("smoker",))).read(table).audit


@pytest.mark.parametrize("instance", ["redcap_repeat_instance", "draw"])
def test_a_records_rows_become_one_case(table, instance):
    labs = [
        pd.DataFrame({"patient_id": table["patient_id"], instance: n, "lactate": n + ROWS % 7 / 10})
        for n in (1, 2)
    ]
    export = pd.concat([table, *labs]).sort_values("patient_id", kind="stable")
    with pytest.raises(InputError, match=r"data\.repeats=first or last"):
        SOURCE.read(export)
    for which, lactate in (("first", "1.1"), ("last", "2.1")):
        cohort = replace(SOURCE, repeats=which).read(export)
        assert cohort.labels.tolist() == table["died"].tolist()
        assert (shown(cohort, "lactate")[1], sum(cohort.exclusions.values())) == (lactate, 240)


@pytest.mark.parametrize("seed", range(6))
def test_rows_in_equal_rows_used_plus_rows_counted(tmp_path, table, seed):
    rng = np.random.default_rng(seed)
    table = table.drop(columns="patient_id").assign(note=rng.choice(['"a', 'b"', "c"], 120))
    empty, unlabelled = rng.random((2, 120)) < 0.1
    table["died"] = table["died"].mask(unlabelled)
    table[empty] = None
    mark, file = rng.choice([",", "\t", ";"]), tmp_path / "t.csv"
    lines = [table.columns, *table.astype("str").fillna("").to_numpy()]
    file.write_text("Title\n\n" * (seed % 2) + "".join(mark.join(line) + "\n" for line in lines))
    for data in (file, table):
        trained = SOURCE.read(data)
        new = SOURCE.read(data, labelled=False, like=trained.layout)
        for cohort, used in ((trained, ~empty & ~unlabelled), (new, ~empty)):
            assert len(cohort) + sum(cohort.exclusions.values()) == 120
            assert cohort.ids.astype(int).tolist() == (ROWS[used] + 1).tolist()
    table.index = rng.integers(50, size=120)
    table["id"] = aligned(pd.DataFrame({"id": new.ids.astype(int)}), table)["id"]
    np.testing.assert_array_equal(table["id"], np.where(empty, np.nan, ROWS + 1))
