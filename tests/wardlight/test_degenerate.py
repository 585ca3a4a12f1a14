"""Cohorts at the edge, and files past the stated limits."""

import gzip
import io
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest

import wardlight
from datamodules.core.errors import InputError
from datamodules.events.source import EventSource
from datamodules.icu.simulator import simulate
from datamodules.icu.source import IcuSource
from datamodules.images.source import ImageSource
from datamodules.io.files import read_table
from tests.helpers import QUICK, icu, write_physionet2012

ROWS, STAYS, _ = simulate(60, seed=3)
DEAD = STAYS["death_time"].notna()
SETTINGS = (*QUICK, "model=lstm", "explainer.cases=2", "explainer.latent_cases=0")


def train(folder, rows=ROWS, stays=STAYS, *settings):
    rows.to_csv(folder / "measurements.csv", index=False)
    stays.to_csv(folder / "stays.csv", index=False)
    return wardlight.train(*SETTINGS, *settings, f"data.path={folder}", run_dir=folder / "run")


@pytest.mark.parametrize(
    ("rows", "stays", "words"),
    [
        (ROWS, STAYS.assign(death_time=np.nan), "Only 0 patients are of class 'death'"),
        (
            ROWS,
            STAYS.assign(death_time=STAYS["death_time"].where(DEAD.cumsum() == 1)),
            "Only 1 patients",
        ),
        (ROWS, pd.concat([STAYS, STAYS.head(1)]), "column 'stay'"),
        (
            ROWS.assign(value=ROWS["value"].mask(ROWS.index == 7, np.inf)),
            STAYS,
            "row 9, column 'value'",
        ),
        (
            ROWS,
            STAYS.assign(death_time=STAYS["death_time"].mask(STAYS.index == 0, -5)),
            "column 'death_time'",
        ),
    ],
    ids=["one class", "one death", "an id twice", "infinity", "death before admission"],
)
def test_a_cohort_that_cannot_be_used_is_named(rows, stays, words, tmp_path):
    with pytest.raises(InputError, match=words):
        train(tmp_path, rows, stays)


def test_order_an_empty_stay_and_empty_columns_change_nothing(tmp_path_factory):
    clean = train(tmp_path_factory.mktemp("clean"))
    stays = pd.concat([STAYS, pd.DataFrame({"stay": ["zz"]})]).assign(
        height=np.nan, icu_type="medical"
    )
    messy = train(tmp_path_factory.mktemp("messy"), ROWS.sample(frac=1, random_state=0), stays)
    pd.testing.assert_frame_equal(messy.predictions, clean.predictions, atol=1e-4)
    assert "stays with no measurement" in messy.report.read_text()


def test_a_test_set_with_no_death_has_no_auroc_and_still_a_report(tmp_path):
    alive = STAYS["stay"][~DEAD].head(12)
    run = train(
        tmp_path,
        ROWS,
        STAYS.assign(part=np.where(STAYS["stay"].isin(alive), "test", "train")),
        "data.split=part",
    )
    assert run.metrics["test"]["auroc"]["value"] is None
    assert run.metrics["test"]["brier"]["value"] > 0
    assert run.report.exists()


def test_one_patient_in_both_sets_is_refused(tmp_path):
    first, second = (
        write_physionet2012(tmp_path / n, first_id=i) for n, i in (("a", 100000), ("b", 100019))
    )
    with pytest.raises(InputError, match="1 patients, such as '100019', are in both"):
        wardlight.train(*SETTINGS, data={"path": first, "test_path": second})


def test_cases_of_one_event_train_and_are_explained(tmp_path):
    sick = np.arange(80) % 2
    log = pd.DataFrame(
        {"case": range(80), "activity": np.array(["rest", "scan"])[sick], "sick": sick}
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    data = {"path": tmp_path / "log.csv", "target": "sick", "keep": ["rest", "scan"]}
    run = wardlight.train(
        *SETTINGS,
        "trainer.max_epochs=10",
        experiment="event_log",
        data=data,
        run_dir=tmp_path / "run",
    )
    assert (run.metrics["test"]["auroc"]["value"], run.missing) == (1, [])


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    folder = write_physionet2012(tmp_path / "deep/data")
    record = folder / "set-a/100000.txt"
    with tarfile.open(folder / "set-b.tar.gz", "w:gz") as archive:
        archive.add(record, "../../100000.txt")
    record.unlink()
    before = set(tmp_path.rglob("*"))
    assert len(IcuSource().read(folder)) == 20
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    "name", ["t.csv.gz", "t.xes.gz", "t.xlsx", "t.npz", "set-a.zip", "set-a.tar.gz"]
)
def test_a_file_that_unpacks_too_far_is_refused_in_little_memory(name, tmp_path):
    file, size = tmp_path / name, 120 << 20
    if name.endswith(".tar.gz"):
        member = tarfile.TarInfo("1.txt")
        member.size = size
        with tarfile.open(file, "w:gz", compresslevel=6) as archive:
            archive.addfile(member, io.BytesIO(bytes(size)))
    elif name.endswith(".gz"):
        file.write_bytes(gzip.compress(b"0" * (size // 30)) * 30)
    else:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("1.txt", bytes(size))
    readers = {"t.xes.gz": EventSource("x").read, "t.npz": ImageSource().read}
    read = IcuSource().read if name.startswith("set") else readers.get(name, read_table)
    tracemalloc.start()
    with pytest.raises(InputError, match="unpacks to over 250 times"):
        read(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_a_stay_of_centuries_and_bottomless_xml_are_refused(tmp_path):
    with pytest.raises(InputError, match="would last 41666667 days"):
        icu([("a", 1, "map", 70), ("a", 1e9, "map", 70)], {"stay": ["a"], "died": [0]})
    (tmp_path / "deep.xes").write_text("<log>" + "<a>" * 100_000)
    with pytest.raises(InputError, match="nested more than 64 deep"):
        EventSource("x").read(tmp_path / "deep.xes")
