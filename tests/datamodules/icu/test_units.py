import numpy as np
import pandas as pd
import pytest

from datamodules.core.errors import InputError
from datamodules.icu import units
from datamodules.icu.source import IcuSource
from tests.helpers import column


def table(*rows):
    names = ["stay", "time", "variable", "value", "unit"]
    return pd.DataFrame(rows, columns=names[: len(rows[0])])


def read(rows, stays=None, like=None, **settings):
    return IcuSource(**settings).read(rows, stays, labelled=False, like=like)


@pytest.mark.parametrize(
    ("name", "given", "spellings", "expected"),
    [
        ("map", 70, "mm[Hg]|mm Hg|Torr", 70),
        ("pao2", 10, "kPa", 75.006),
        ("peep", 5, "cm[H2O]|cmH2O", 5),
        ("temperature", 37, "Cel|°C|deg C|celsius", 37),
        ("temperature", 98.6, "[degF]|°F|F", 37),
        ("platelets", 200, "10*3/uL|10*9/L|K/uL|x10^9/L|×10⁹/L|10E9/l|G/L|/nL|10³/mm³|K/mcL", 200),
        ("wbc", 8000, "/uL|cells/mm3|{cells}/uL", 8),
        ("heart_rate", 80, "bpm|{beats}/min|/min|1/min|beats per minute|min-1", 80),
        ("magnesium", 2, "mEq/L|meq/l", 2.431),
        ("magnesium", 1, "mmol/L", 2.431),
        ("calcium", 5, "mEq/L", 10.02),
        ("ionized_calcium", 2.4, "mEq/L", 1.2),
        ("sodium", 140, "mEq/L|mmol/l", 140),
        ("creatinine", 88.42, "umol/L|µmol/l|μmol/L|micromol/L", 1),
        ("alt", 40, "[IU]/L|U/L|IU/l", 40),
        ("troponin_t", 50, "ng/L|pg/mL", 0.05),
        ("hematocrit", 0.4, "L/L|fraction", 40),
        ("vasopressin", 0.04, "units/min|U/min|[iU]/min", 2.4),
        ("propofol", 3, "mg/kg/h|mg.kg-1.h-1", 50),
        ("gcs", 15, "{score}|points", 15),
    ],
)
def test_spellings_and_conversions(name, given, spellings, expected):
    for unit in spellings.split("|"):
        assert units.required(name, unit)(given) == pytest.approx(expected, rel=1e-4), unit


@pytest.mark.parametrize(
    ("name", "unit"), [("norepinephrine", "mL/h"), ("neutrophils", "K/uL"), ("phosphate", "mEq/L")]
)
def test_a_unit_of_something_else_stops(name, unit):
    with pytest.raises(InputError, match=f"'{name}' cannot be converted from '{unit}'"):
        read(table(("a", 1, name, 3, unit)))


def test_a_dose_is_divided_by_the_weight_known_at_its_time():
    doses = [(stay, hour, "norepinephrine", 0.6, "mg/h") for stay in "ab" for hour in (1, 3)]
    rows = table(*doses, ("b", 2, "weight", 50, "kg"), ("b", 4, "weight", 60, "kg"))
    cohort = read(rows, pd.DataFrame({"stay": ["a", "b"], "admission_weight": [100, None]}))
    expected = [0.1, np.nan, 0.1, np.nan, np.nan, 0.2, np.nan]
    np.testing.assert_allclose(column(cohort, "norepinephrine"), expected)
    assert cohort.exclusions == {"doses that need a weight, where none is known": 1}
    with pytest.raises(InputError, match="admission_weight"):
        read(table(*doses))


@pytest.mark.parametrize(
    ("name", "value", "unit"),
    [
        ("bilirubin", 10.3, "µmol/L"),
        ("creatinine", 400, "µmol/L"),
        ("lactate", 14, "mg/dL"),
        ("magnesium", 0.8, "mmol/L"),
        ("temperature", 99, "°F"),
        ("norepinephrine", 4, "µg/min"),
        ("vasopressin", 0.04, "units/min"),
    ],
)
def test_one_value_that_may_be_in_another_unit_is_asked_about(name, value, unit):
    with pytest.raises(InputError, match=rf"data\.units\.{name}={unit}"):
        IcuSource().sofa(table(("a", 1, name, value)))


@pytest.mark.parametrize(("unit", "liver"), [("µmol/L", 0), ("mg/dL", 3)])
def test_either_answer_settles_it(unit, liver):
    row = ("a", 1, "bilirubin", 10.3)
    assert IcuSource(units={"bilirubin": unit}).sofa(table(row))["liver"].tolist() == [liver]
    assert IcuSource().sofa(table((*row, unit)))["liver"].tolist() == [liver]


def test_a_second_site_in_another_unit_stops():
    rows = table(*((stay, 1, "creatinine", 1 if stay < 80 else 90) for stay in range(100)))
    with pytest.raises(InputError, match="whole stays look like µmol/L"):
        read(rows)


def test_new_data_is_not_converted_by_the_training_files_unit():
    trained = {"units": {"bilirubin": "µmol/L"}}
    with pytest.raises(InputError, match="look like mg/dL"):
        read(table(("a", 1, "bilirubin", 1.1)), **trained)
    assert read(table(("a", 1, "bilirubin", 1.5, "mg/dL")), **trained).series.item() == 1.5


def test_a_variable_of_ones_own_is_converted_to_the_models_unit():
    rows = [("a", 1, "pct", 2, "ng/mL"), ("a", 2, "pct", 4, "ng/mL"), ("a", 3, "pct", 500, "ng/L")]
    cohort = read(table(*rows))
    assert cohort.series.ravel().tolist() == [2, 4, 0.5]
    assert read(table(("a", 1, "pct", 250, "pg/mL")), like=cohort.layout).series.item() == 0.25


def test_sofa_does_not_score_a_dropped_value_as_healthy(caplog):
    rows = [("a", 1, "map", 80), ("a", 2, "creatinine", 9999), ("a", 4, "creatinine", 1)]
    scores = IcuSource().sofa(table(*rows))
    for name in ("renal", "total"):
        assert scores[name].isna().tolist() == [False, True, True, False]
    assert "1 implausible values of creatinine" in caplog.text
    assert IcuSource().sofa(table(*rows[:2], ("a", 2, "urine", 50)))["renal"].isna().iloc[-1]
