"""One clock: when a prediction is made, and which stays and hours have one."""

from dataclasses import replace

import pandas as pd
import pytest

from datamodules.core.errors import InputError
from datamodules.icu.source import IcuSource
from tests.helpers import column, icu
from tests.icu_files import START, write_mimic, write_physionet2019

NAMES = ["stay", "time", "variable", "value"]


def pulses(**lengths):
    return [(s, h + 0.5, "heart_rate", 80) for s, hours in lengths.items() for h in range(hours)]


def test_an_outcome_of_the_whole_stay_is_predicted_at_hour_24():
    stays = {"stay": list("abcd"), "long": [0, 0, 1, 0], "death_time": [None, None, None, 24]}
    cohort = icu(pulses(a=10, b=30, c=90, d=24), stays, target="long")
    assert (cohort.layout.task.at, cohort.layout.task.headline) == (24, "last")
    assert cohort.ids.tolist() == ["b", "c"]
    assert cohort.labels.tolist() == [0] * 24 + [1] * 24
    assert cohort.exclusions == {
        "stays that end within the first 24 hours": 1,
        "stays with a death by the end of the first 24 hours": 1,
        "measurements of stays that are left out": 34,
        "measurements after a stay's last prediction": 6 + 66,
    }


def test_records_of_one_length_stay_whole():
    cohort = icu(pulses(a=48, b=48), {"stay": ["a", "b"], "died": [0, 1]})
    assert (cohort.layout.task.at, cohort.lengths.tolist()) == (0, [48, 48])


def test_every_hour_of_a_cut_stay_has_the_label_of_the_last():
    stays = {"stay": list("abc"), "death_time": [18, 18.5, 12]}
    cohort = icu(pulses(a=18, b=18, c=12), stays, at=12, horizon=6)
    assert cohort.labels.tolist() == [1] * 12 + [0] * 12


def test_who_is_still_there_does_not_depend_on_later_measurements():
    stays = {"stay": list("abc"), "died": [0, 1, 0], "discharge_time": [30, 300, 23.5]}
    assert icu(pulses(a=22, b=22, c=23), stays, at=24).ids.tolist() == ["a", "b"]


@pytest.mark.parametrize("labelled", [False, True])
def test_new_data_is_cut_like_the_models(labelled):
    stays = pd.DataFrame({"stay": ["a", "b"], "died": [0, 1]})
    like, rows = (
        icu(pulses(a=30, b=50), stays).layout,
        pd.DataFrame(pulses(a=48, b=48), None, NAMES),
    )
    assert IcuSource().read(rows, stays, labelled=labelled, like=like).lengths.tolist() == [24, 24]
    with pytest.raises(InputError, match=r"2 stays that end within the first 24 hours.*data\.at"):
        IcuSource().read(rows[rows["time"] < 5], stays, labelled=labelled, like=like)
    every_hour = replace(like, task=replace(like.task, at=0))
    assert IcuSource().read(rows[3:-9], labelled=False, like=every_hour).lengths.tolist() == [
        48,
        39,
    ]


def test_another_outcome_ends_at_death_and_is_named_in_the_exclusions():
    stays = {
        "stay": list("abcd"),
        "aki": [None, 0.5, -3, None],
        "death_time": [10, None, None, 0.5],
        "discharge_time": [30] * 4,
    }
    cohort = icu(pulses(a=30, b=30, c=30, d=1), stays, target_time="aki")
    assert cohort.labels.tolist() == [0] * 9
    assert {cause: n for cause, n in cohort.exclusions.items() if cause.startswith("stays")} == {
        "stays with aki by the end of the first hour": 2,
        "stays with a death by the end of the first hour": 1,
    }


def test_published_sources_are_cut_too(tmp_path):
    cohort = IcuSource(at=20).read(write_mimic(tmp_path / "mimic"))
    assert (set(cohort.lengths), cohort.labels.sum()) == ({20}, 4 * 20)
    # The label is on from hour 28, so sepsis begins at hour 34.
    folder = write_physionet2019(tmp_path / "2019")
    assert [IcuSource(at=at).read(folder).outcomes().sum() for at in (27, 28, 33)] == [0, 4, 4]
    left_out = IcuSource(at=34).read(folder).exclusions
    assert left_out["stays with sepsis by the end of the first 34 hours"] == 4


@pytest.mark.parametrize("days", [-365, 365, 3650])
@pytest.mark.parametrize("wide", [False, True])
def test_one_misdated_row_does_not_stretch_a_stay(days, wide):
    rows = pd.DataFrame([*pulses(a=30), ("a", 24 * days, "heart_rate", 99)], None, NAMES)
    rows["time"] = START + pd.to_timedelta(rows["time"], "h")
    if wide:
        rows = rows[["stay", "time"]].assign(heart_rate=rows["value"])
    cohort = IcuSource().read(rows, labelled=False)
    assert column(cohort, "heart_rate").tolist() == [80] * 29
    assert sum(cohort.exclusions.values()) == 1


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("Last Name", "Doe{}"),
        ("contact", "j{}@example.org"),
        ("who", "Jo Doe{}"),
        ("Phone", "55501{}"),
    ],
)
def test_names_and_contact_details_are_no_inputs(name, cell):
    ids = [f"s{i}" for i in range(30)]
    stays = {"stay": ids, "died": 0, name: [str(cell).format(i) for i in range(30)]}
    rows = pulses(**dict.fromkeys(ids, 2))
    assert icu(rows, stays).layout.static == ()
    with pytest.raises(InputError, match=f"'{name}'.*contact details"):
        icu(rows, stays, static=(name,))
    wide = pd.DataFrame({"stay": ids, "time": 1, "map": 70, "phone": 5550100, "Surname": "Doe"})
    assert [f.name for f in IcuSource().read(wide, pd.DataFrame(stays)).layout.series] == ["map"]
