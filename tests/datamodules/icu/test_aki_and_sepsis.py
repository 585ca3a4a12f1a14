import numpy as np
import pandas as pd
import pytest

from datamodules.icu.labels import aki, sepsis
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers import meds, mimic4
from datamodules.icu.records import Records
from tests.icu_files import write_meds, write_mimic, write_orders

NEVER = np.nan


def stays(*cases, **static):
    """Each case is a list of (time, variable, value)."""
    rows = [(stay, *row) for stay, case in enumerate(cases) for row in case]
    rows = pd.DataFrame(rows, columns=["stay", "time", "variable", "value"])
    rows = rows.astype({"variable": "category", "time": float, "value": float})
    described = pd.DataFrame({"id": range(len(cases)), "discharge_time": 200.0})
    return Records(rows, described, pd.DataFrame(static, described.index))


def test_creatinine_against_the_guideline():
    cases = [
        ({0: 1.1, 48: 1.4}, [48, NEVER, NEVER]),
        ({0: 1.1, 48.1: 1.4}, [NEVER] * 3),
        ({0: 1.1, 5: 1.39}, [NEVER] * 3),
        ({-100: 1, 68: 1.5}, [68, NEVER, NEVER]),
        ({-100: 1, 69: 1.5}, [NEVER] * 3),
        ({-30: 1, -3: 2, 9: 3}, [-3, -3, 9]),
        ({-169: 1, -168: 3}, [NEVER] * 3),
        ({1: 3.7, 2: 4}, [2, 2, 2]),
        ({1: 6, 2: 6}, [NEVER] * 3),
        ({1: 1, 2: 99, 199: 1, 201: 5}, [NEVER] * 3),
    ]
    records = stays(*([(t, "creatinine", v) for t, v in case.items()] for case, _ in cases))
    found = np.column_stack([aki.onsets(records, stage) for stage in (1, 2, 3)])
    np.testing.assert_array_equal(found, [expected for _, expected in cases])


def test_urine_needs_a_weight_and_enough_charting():
    def hourly(volume, step=1):
        return [(hour, "urine", volume) for hour in range(1, 40, step)]

    cases = [
        (hourly(40), 80, [NEVER] * 3),
        (hourly(39), 80, [7, 12, NEVER]),
        (hourly(23), 80, [7, 12, 24]),
        (hourly(0), 80, [7, 12, 12]),
        (hourly(0), np.nan, [NEVER] * 3),
        (hourly(0, step=12), 80, [NEVER] * 3),
        ([*hourly(39), (30, "weight", 80)], np.nan, [7, 12, NEVER]),
        ([*hourly(39), (30, "weight", 80)], 70, [30, 30, NEVER]),
        ([(3, "continuous_dialysis", 0), (5, "continuous_dialysis", 1)], 80, [5, 5, 5]),
    ]
    rows, weights, expected = zip(*cases, strict=True)
    records = stays(*rows, admission_weight=weights)
    found = np.column_stack([aki.onsets(records, stage) for stage in (1, 2, 3)])
    np.testing.assert_array_equal(found, expected)
    assert aki.lacks(records) == ["creatinine"]


def test_sepsis_needs_an_antibiotic_a_culture_and_organ_failure_in_time():
    cases = [  # culture, antibiotic, low platelets, onset
        (10, 82, 9.5, 10),
        (10, 82.1, 9.5, NEVER),
        (34, 10, 9.5, 10),
        (34.1, 10, 9.5, NEVER),
        (10, 10, 9.5, NEVER),
        (10, 11, 33.5, 34),
        (10, 11, 34.5, NEVER),
        (-5, -1, 1, NEVER),
        (-5, 1, 0, 1),
    ]
    records = stays(
        *(
            [
                (culture, "culture_taken", np.nan),
                (order, "antibiotic_start", 1),
                (low, "platelets", 90),
            ]
            for culture, order, low, _ in cases
        )
    )
    np.testing.assert_array_equal(sepsis.onsets(records), [case[-1] for case in cases])
    assert list(records.measurements["variable"].cat.categories) == ["platelets"]
    assert sepsis.lacks(records) == []
    assert sepsis.lacks(stays([(1, "map", 60)])) == ["antibiotic_start", "culture_taken"]


def test_mimic_has_sepsis_only_with_its_orders_and_cultures(tmp_path):
    def read():
        return next(mimic4.read_records(mimic4.find_files(tmp_path)))

    write_mimic(tmp_path)
    before = read()
    write_orders(tmp_path)
    after = read()
    assert (sepsis.lacks(before), sepsis.lacks(after)) == (
        ["antibiotic_start", "culture_taken"],
        [],
    )
    np.testing.assert_array_equal(sepsis.onsets(after)[:4], [12, NEVER, NEVER, 12])
    assert after.variables == before.variables


def test_meds_keeps_the_week_of_creatinine_before_the_stay(tmp_path):
    more = [(-100, "LAB//50912//mg/dL", 1, None), (5, "LAB//50912//mg/dL", 2, None)]
    files = meds.find_files(write_meds(tmp_path, more=[*more, (9, "LAB//227290", None, "CVVH")]))
    (records,) = meds.read_records(files, Mapping.load("mimic4"))
    assert [np.nanmax(aki.onsets(records, stage)) for stage in (2, 3)] == [5, 9]
    assert "continuous_dialysis" not in records.variables


@pytest.fixture(scope="module")
def demo(real_data):
    return next(mimic4.read_records(mimic4.find_files(real_data / "mimic-iv-demo")))


def hours(records, dates):
    dates = pd.to_datetime(dates.reindex(records.stays["id"].astype(int)))
    return (dates - pd.to_datetime(records.times("start"), unit="s")) / pd.Timedelta(hours=1)


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_aki_onsets_are_mimic_codes_on_the_demo(demo, real_data, stage):
    theirs = pd.read_csv(real_data / "mimic-iv-demo-labels/kdigo_stages.csv.gz")
    first = theirs[theirs["aki_stage"] >= stage].groupby("stay_id")["charttime"].min()
    np.testing.assert_allclose(aki.onsets(demo, stage), hours(demo, first))


def test_sepsis_onsets_are_mimic_codes_on_the_demo(demo, real_data):
    theirs = pd.read_csv(real_data / "mimic-iv-demo-labels/sepsis3.csv", index_col="stay_id")
    later = theirs[["suspected_infection_time", "sofa_time"]].max(axis=1)
    np.testing.assert_allclose(sepsis.onsets(demo), hours(demo, later))
