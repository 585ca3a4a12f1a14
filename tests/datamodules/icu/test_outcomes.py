"""What a study predicts: each outcome's labels, and that none of them reaches the inputs."""

import numpy as np
import pandas as pd
import pytest

from datamodules.core.errors import InputError
from datamodules.icu.hourly import joined_cohort
from datamodules.icu.source import IcuSource
from datamodules.icu.study.outcome import Outcome
from datamodules.icu.study.study import Study
from tests.helpers import icu, write_physionet2012
from tests.icu_files import write_meds, write_mimic, write_mimic3, write_orders, write_physionet2019
from wardlight.cli import main

NAMES = ["stay", "time", "variable", "value"]


def pulses(**lengths):
    return [(s, h + 0.5, "heart_rate", 80) for s, hours in lengths.items() for h in range(hours)]


def by_stay(cohort, array):
    return dict(zip(cohort.ids, map(list, np.split(array, cohort.offsets[1:-1])), strict=True))


@pytest.mark.parametrize(
    ("outcome", "variable"), [("ventilation", "ventilated"), ("vasopressors", "dopamine")]
)
def test_an_hour_that_is_cut_off_is_no_negative(outcome, variable):
    rows = pulses(starts=10, home=10, cut=10, dies=10, had=10)
    rows += [("starts", 2, variable, 0), ("starts", 6.5, variable, 1), ("had", -2, variable, 1)]
    stays = {
        "stay": ["starts", "home", "cut", "dies", "had"],
        "discharge_time": [10, 9.7, 200, None, 10],
        "death_time": [None, None, None, 10, None],
    }
    cohort = icu(rows, stays, outcome=outcome, horizon=3, drop=(variable,))
    expected = {"starts": [0] * 3 + [1] * 3, "home": [0] * 9, "cut": [0] * 6, "dies": [0] * 9}
    assert by_stay(cohort, cohort.labels) == expected
    assert cohort.flow[f"stays with {outcome} by the end of the first hour"] == 1
    assert cohort.exclusions["hours whose horizon passes the end of recording"] == 4
    assert [feature.name for feature in cohort.layout.series] == ["heart_rate"]


def test_a_grid_that_is_cut_at_one_hour_has_no_discharge_there():
    lengths = dict.fromkeys(range(10), 20) | {10: 8}
    rows = pd.DataFrame([(s, h + 1) for s, n in lengths.items() for h in range(n)], None, NAMES[:2])
    rows["ventilated"] = 1 * (rows["time"] >= rows["stay"].map({0: 19, 1: 12}))
    stays = pd.DataFrame({"stay": list(lengths), "death_time": [None] * 9 + [22, None]})

    def labels(**settings):
        cohort = IcuSource(horizon=4, **settings).read(rows, stays)
        return by_stay(cohort, cohort.labels if cohort.values is None else cohort.values)

    found = labels(outcome="ventilation")
    assert (found["0"], found["2"], found["10"]) == ([0] * 14 + [1] * 2, [0] * 16, [0] * 7)
    # Deaths are known whether or not the measurements go on.
    assert (labels()["2"], labels()["9"]) == ([0] * 20, [0] * 17 + [1] * 3)
    assert labels(outcome="remaining_stay") == {"10": [7, 6, 5, 4, 3, 2, 1]}


def test_death_is_followed_beyond_discharge_but_not_beyond_the_records():
    stays = {"stay": list("abc"), "discharge_time": [9.5, 9.5, None]}
    stays["death_time"] = [12, None, None]
    cohort = icu(pulses(a=10, b=10, c=10), stays, horizon=4)
    assert by_stay(cohort, cohort.labels) == {"a": [0] * 7 + [1] * 2, "b": [0] * 9, "c": [0] * 5}


STAYS = {
    "stay": list("abcd"),
    "discharge_time": [40, 30, 50, 20],
    "death_time": [40, 90, None, None],
}
STAYS |= {"cost": [1.5, 2.5, None, 9], "relapse": [1, 0, 1, 1], "seen": [124, 224, 23, 99]}
HOME = {"hospital_discharge_time": [40, 90, 70, 30]}


@pytest.mark.parametrize(
    ("settings", "more", "labels", "values"),
    [
        ({"horizon": None}, {}, [1, 1, 0], None),
        ({"target_type": "survival"}, {}, [1, 0, 0], [16, 6, 26]),
        ({"target_type": "survival"}, HOME, [1, 1, 0], [16, 66, 46]),
        ({"target": "relapse", "target_time": "seen"}, {}, [1, 0], [100, 200]),
        ({"target": "cost"}, {}, [0, 0], [1.5, 2.5]),
        ({"outcome": "remaining_stay", "at": 24}, {}, [0, 0, 0], [16, 6, 26]),
        ({"outcome": "remaining_stay", "target_type": "survival"}, {}, [1, 1, 1], [16, 6, 26]),
    ],
)
def test_outcomes_at_hour_24(settings, more, labels, values):
    cohort = icu(pulses(a=40, b=30, c=50, d=20), STAYS | more, **settings)
    assert cohort.layout.task.at == 24
    assert cohort.labels.tolist() == np.repeat(labels, 24).tolist()
    assert values == (None if cohort.values is None else cohort.values[23::24].tolist())


def test_a_source_names_what_it_lacks(tmp_path):
    write_physionet2012(tmp_path / "2012")
    with pytest.raises(InputError, match="does not have: discharge_time"):
        IcuSource(outcome="remaining_stay").read(tmp_path / "2012")
    with pytest.raises(InputError, match="does not have: death_time"):
        IcuSource(outcome="death").read(write_physionet2019(tmp_path / "2019"))


def test_the_command_writes_onsets(tmp_path):
    rows = pd.DataFrame([*pulses(a=5, b=5), ("b", 3.25, "dopamine", 4)], None, NAMES)
    rows.to_csv(data := tmp_path / "rows.csv", index=False)
    out = tmp_path / "onsets.csv"
    assert main(["labels", str(data), "data.outcome=vasopressors", "--out", str(out)]) == 0
    assert out.read_text().split() == ["id,onset", "a,", "b,3.25"]


def write_own(folder, until=np.inf):
    """One stay in three has every event, between hours 20 and 30."""
    rng, rows = np.random.default_rng(0), []
    for i in range(12):
        rows += [(i, hour + 0.5, "heart_rate", rng.integers(60, 120)) for hour in range(36)]
        rows += [(i, 1, "creatinine", 0.9), (i, 1, "ventilated", 0), (i, 1, "dopamine", 0)]
        events = {"creatinine": 2.1, "ventilated": 1, "dopamine": 6, "culture_taken": 1}
        events["antibiotic_start"] = 1
        rows += [(i, 20 + 2 * n, *event) for n, event in enumerate(events.items()) if i % 3 == 0]
    rows = pd.DataFrame(rows, None, NAMES).assign(unit=None)
    rows.loc[rows["variable"] == "creatinine", "unit"] = "mg/dL"
    folder.mkdir()
    rows[rows["time"] <= until].to_csv(folder / "measurements.csv", index=False)
    stays = pd.DataFrame({"stay": range(12), "discharge_time": 36, "death_time": [40, 99, 99] * 4})
    stays.filter(list(stays) if until > 99 else ["stay"]).to_csv(folder / "stays.csv", index=False)
    return folder


def write_2012(folder, until=np.inf):
    write_physionet2012(folder)
    for file in folder.glob("set-a/*.txt"):
        head, *lines = file.read_text().splitlines()
        lines += ["20:00,MechVent,1", "00:30,Creatinine,0.9", "21:00,Creatinine,2"] * (
            int(file.stem) % 2
        )
        file.write_text("\n".join([head, *(x for x in lines if int(x[:2]) < until), ""]))
    return folder


def write_iv(folder, until=np.inf):
    return write_orders(write_mimic(folder, until))


ALL = ("death", "aki", "sepsis", "ventilation", "vasopressors", "remaining_stay")
SOURCES = {
    "own": (write_own, None, ALL),
    "mimic4": (write_iv, None, ("death", "aki", "sepsis", "ventilation", "remaining_stay")),
    "mimic3": (write_mimic3, None, ("death", "aki", "sepsis", "ventilation", "remaining_stay")),
    "meds": (write_meds, "mimic4", ("death", "vasopressors", "remaining_stay")),
    "physionet2012": (write_2012, None, ("death", "aki", "ventilation")),
    "physionet2019": (write_physionet2019, None, (None, "sepsis")),
}
"""Each with the outcomes that its generated files allow, and that not all have on arrival."""


@pytest.mark.parametrize("name", SOURCES)
def test_cutting_the_files_changes_no_prediction_until_then(name, tmp_path):
    """A model reads nothing but these inputs, so its predictions cannot differ unless they do."""
    (write, mapping, outcomes), hours = SOURCES[name], 15
    source = IcuSource(mapping=mapping)
    cut = source.read(write(tmp_path / "cut", hours), labelled=False)
    # The files are read once, and every study is made from the same records.
    parts = list(source._reader(write(tmp_path / "all"), None, source._mapping(), True)[1]())
    for outcome in outcomes:
        whole = joined_cohort(parts, Study(6, outcome=Outcome(outcome)))
        for (stay, later), (_, earlier) in zip(
            inputs(whole, whole.ids), inputs(cut, whole.ids), strict=True
        ):
            later = later.head(hours).dropna(axis=1, how="all")
            earlier = earlier.head(len(later)).dropna(axis=1, how="all")
            assert later.equals(earlier), (outcome, stay)


def inputs(cohort, ids):
    names = [feature.name for feature in cohort.layout.features]
    for case in pd.Index(cohort.ids).get_indexer(ids):
        series = cohort.series[cohort.offsets[case] : cohort.offsets[case + 1]]
        static = cohort.static[[case] * len(series)]
        yield cohort.ids[case], pd.DataFrame(np.hstack([series, static]), columns=names)
