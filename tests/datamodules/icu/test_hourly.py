import numpy as np
import pytest

from datamodules.core.errors import InputError
from datamodules.icu.catalogue import ORGANS
from datamodules.icu.simulator import simulate
from datamodules.icu.source import IcuSource
from tests.helpers import column, icu

HOURLY = [("a", time, "heart_rate", 80) for time in range(1, 31)]
ALIVE = {"stay": ["a"], "died": [0]}


def test_an_hour_holds_what_was_known_at_its_end():
    times = {-30: 10, -2: 60, 0: 70, 1: 80, 1.01: 100, 4: 120}
    rows = [("a", time, "map", value) for time, value in times.items()]
    cohort = icu([*rows, ("a", 0.2, "urine", 30), ("a", 0.7, "urine", 40)], ALIVE)
    np.testing.assert_array_equal(column(cohort, "map"), [70, 100, np.nan, 120])
    assert column(cohort, "urine")[0] == 70
    assert cohort.exclusions == {"measurements from too long before admission": 1}


@pytest.mark.parametrize("horizon", [6, 24])
@pytest.mark.parametrize("death", [28, 28.5, 33, 60])
def test_labels_follow_the_one_clock(death, horizon):
    cohort = icu(HOURLY, {"stay": ["a"], "death_time": [death]}, horizon=horizon)
    ends = [end for end in range(1, 31) if end < death]
    assert cohort.labels.tolist() == [int(end < death <= end + horizon) for end in ends]


def test_a_transfer_before_death_is_no_survival_unless_asked():
    stays = {"stay": ["a"], "death_time": [33], "discharge_time": [30]}
    assert icu(HOURLY, stays).labels.sum() == 21
    assert icu(HOURLY, stays, icu_death_only=True).labels.sum() == 0


def test_implausible_values_are_counted_and_a_wrong_unit_stops():
    cohort = icu([*HOURLY, ("a", 2, "heart_rate", 900)], ALIVE)
    assert column(cohort, "heart_rate").max() == 80
    assert cohort.exclusions == {"implausible values of heart_rate": 1}
    with pytest.raises(InputError, match=r"'creatinine'.*mg/dL"):
        icu([("a", time, "creatinine", 90) for time in range(9)], ALIVE)


def test_other_columns_of_the_stays_are_inputs_only_by_name():
    stays = ALIVE | {"age": [70], "days_in_hospital": [3], "ward": ["N"]}
    assert [f.name for f in icu(HOURLY, stays).layout.static] == ["age"]
    assert [f.name for f in icu(HOURLY, stays, static=("Ward",)).layout.static] == ["age", "ward"]


@pytest.mark.parametrize(
    ("stays", "message"),
    [
        ({"stay": ["a", "a"], "died": [0, 0]}, "row 2.*twice"),
        ({"stay": ["b"], "died": [0]}, "'a' is not in"),
        ({"stay": ["a"], "death_time": [-3]}, "before admission"),
        ({"stay": ["a"], "died": [1], "death_time": [None]}, "disagrees"),
        ({"stay": ["a"], "died": [2]}, "must be 0 or 1"),
        ({"stay": ["a"], "age": [50]}, "no outcome"),
    ],
)
def test_a_wrong_table_of_stays_is_explained(stays, message):
    with pytest.raises(InputError, match=message):
        icu(HOURLY, stays)


def test_the_order_of_rows_changes_nothing():
    tables = simulate(20)
    shuffled = (table.sample(frac=1, random_state=0) for table in tables[:2])
    first, second = IcuSource().read(*tables[:2]), IcuSource().read(*shuffled)
    assert first.ids.tolist() == second.ids.tolist()
    np.testing.assert_array_equal(first.series, second.series)


def test_current_sofa_is_a_poor_guide_to_the_planted_organ():
    cohort, planted = IcuSource().simulated(), simulate().planted
    scores = cohort.concepts_past[cohort.offsets[cohort.ids.searchsorted(planted.index) + 1] - 1]
    own = scores[np.arange(len(planted)), [list(ORGANS).index(organ) for organ in planted]]
    assert np.mean(own == scores.max(1)) <= 0.6  # even with every tie in its favour


@pytest.mark.parametrize(
    ("death", "left", "hours"),
    [
        ("2024-03-02", "2024-03-02 17:30", 33.5),
        ("2024-03-02", "", 30),
        ("2024-03-04", "2024-03-02 17:30", 76),
        ("2024-03-02 00:00", "", 16),
    ],
)
def test_a_date_of_death_alone_is_not_midnight(death, left, hours):
    stays = {
        "admission_time": ["2024-03-01 08:00"],
        "death_time": [death],
        "discharge_time": [left],
    }
    cohort = icu(HOURLY, {"stay": ["a"]} | stays)
    assert cohort.event_time.tolist() == [hours]
    assert any("no time of day" in note for note in cohort.notes) == (":" not in death)


@pytest.mark.parametrize("name", ["MRN", "Patient No", "uniquepid"])
@pytest.mark.parametrize("holder", ["stays", "measurements"])
def test_the_patient_is_found_in_either_table(name, holder):
    rows, stays, _ = simulate(30)
    tables = {"measurements": rows, "stays": stays.drop(columns="patient", errors="ignore")}
    tables[holder][name] = tables[holder]["stay"].str[:-1]
    cohort = IcuSource().read(*tables.values())
    assert cohort.patients.tolist() == [stay[:-1] for stay in cohort.ids]


def test_sofa_says_what_it_could_not_score(caplog):
    rows = simulate(5).measurements.replace({"variable": {"platelets": "Plt"}})
    assert IcuSource().sofa(rows)["coagulation"].isna().all()
    assert "Coagulation: not assessable" in caplog.text
    assert "plt" in caplog.text
