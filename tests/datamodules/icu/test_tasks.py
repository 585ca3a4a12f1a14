"""The user's own prediction times and labels."""

import numpy as np
import pandas as pd
import pytest

import wardlight
from datamodules.core.errors import InputError
from datamodules.icu.source import IcuSource
from tests.helpers import QUICK, icu
from tests.icu_files import at, write_meds
from wardlight.config.compose import configure

ROWS = [(stay, hour + 0.5, "heart_rate", 80) for stay in "abc" for hour in range(8)]
STAYS = {"stay": list("abc"), "discharge_time": 8}


def given(tmp_path, text, **settings):
    (tmp_path / "task.csv").write_text(text.replace(" ", "\n"))
    return icu(ROWS, STAYS, task=str(tmp_path / "task.csv"), **settings)


def write_yaib(folder, hourly, stays=4):
    """The odd stays have the onset at hour 10, and a high heart rate."""
    folder.mkdir(parents=True)
    grid = pd.DataFrame([(s, h) for s in range(stays) for h in range(17)], None, ["stay_id", "h"])
    odd, grid["time"] = grid["stay_id"] % 2 == 1, pd.to_timedelta(grid["h"], "h")
    pulse = np.random.default_rng(0).normal(80 + 30 * odd, 5)
    grid.assign(hr=pulse, bili_dir=3.8).drop(columns="h").to_parquet(folder / "dyn.parquet")
    pd.DataFrame({"stay_id": range(stays), "age": 60.0}).to_parquet(folder / "sta.parquet")
    labels = grid.assign(label=odd & (grid["h"] >= 4)).filter(["stay_id", "time", "label"])
    once = labels.groupby("stay_id")["label"].max().astype(int).reset_index()
    (labels if hourly else once).to_parquet(folder / "outc.parquet")
    return folder


def test_a_label_is_predicted_from_the_last_full_hour_before_it(tmp_path):
    cohort = given(tmp_path, "stay,time,label a,2,no a,4.9,yes b,3,no b,8,yes b,5, z,1,no a,2,no")
    assert cohort.labels.tolist() == [-1, 0, -1, 1, -1, -1, 0]
    assert cohort.flow == {"stays in the source": 3, "stays with no label": 1}
    assert sum(n for cause, n in cohort.exclusions.items() if cause.startswith("labels")) == 7 - 3


def test_one_label_for_each_stay_at_one_hour_is_data_at(tmp_path):
    cohort = given(tmp_path, "stay,time,label a,3,0.5 b,3,1.5 c,3,4")
    assert (cohort.layout.task.at, cohort.layout.task.target_type) == (3, "number")
    assert cohort.values[2::3].tolist() == [0.5, 1.5, 4]
    cohort = given(tmp_path, "stay,time,label,wait a,3.5,1,10 b,3,0,20", target_time="wait")
    assert (cohort.labels[2::3].tolist(), cohort.values[2::3].tolist()) == ([1, 0], [10.5, 20])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stay,time,label a,2,0 a,2,1", "row 3.*contradicts"),
        ("stay,time,label x,2,0 y,2,1", "3 stays with no label"),
        ("stay,time,label a,2,0 b,2,0", "None of the study's 2 stays"),
        ("stay,time,sick a,2,0", "data.target"),
        ("stay,time,label a,2,0 b,2,1 c,2,2", "data.target_type=number"),
        ("patient,time,label a,2,0", "needs a column 'stay'"),
        ("stay,time,label a,2024-01-31,0", "admission_time"),
    ],
)
def test_a_wrong_task_is_explained(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        given(tmp_path, text)


def test_meds_labels_in_shards(tmp_path):
    labels = pd.DataFrame({"subject_id": range(12), "prediction_time": at(24)})
    labels = labels.assign(boolean_value=labels.index % 4 == 0, float_value=np.nan)
    for name, part in {"train": labels[:9], "tuning": labels[9:], "held_out": labels[:0]}.items():
        (tmp_path / "labels" / name).mkdir(parents=True)
        part.to_parquet(tmp_path / "labels" / name / "0.parquet")
    source = IcuSource(mapping="mimic4", task=str(tmp_path / "labels"))
    cohort = source.read(write_meds(tmp_path / "meds"))
    assert (cohort.layout.task.at, len(cohort)) == (24, 12)
    assert cohort.patients[cohort.outcomes() == 1].tolist() == ["0", "4", "8"]


def test_a_yaib_folder_is_read_as_it_is(tmp_path):
    cohort = IcuSource().read(write_yaib(tmp_path / "aki/site", hourly=True))
    assert cohort.labels[17:34].tolist() == [0] * 4 + [1] * 13
    assert any("14 of the 26 positive hours" in note for note in cohort.notes)
    cohort = IcuSource().read(write_yaib(tmp_path / "mortality24/site", hourly=False))
    assert (cohort.layout.task.at, cohort.outcomes().tolist()) == (17, [0, 1, 0, 1])


def test_a_run_from_a_model_keeps_its_hour(tmp_path):
    folder = write_yaib(tmp_path / "mortality24/site", hourly=False, stays=40)
    settings = (*QUICK, "model=logistic", "explain=none", "data.drop=[age]", "data.subgroups=[age]")
    run = wardlight.train(*settings, data={"task": folder, "at": 12}, run_dir=tmp_path / "run")
    assert run.metrics["test"]["auroc"]["value"] == 1
    assert all(str(tmp_path) not in file.read_text() for file in run.folder.glob("model/*.yaml"))
    assert set(wardlight.load(run.folder).predict(folder)["hour"]) == {11}
    assert configure({"pretrained": run.folder}).data.at == 12
