import numpy as np
import pandas as pd
import pytest

from datamodules.icu.catalogue import ORGANS
from datamodules.icu.hourly import joined_cohort
from datamodules.icu.labels import aki, sepsis
from datamodules.icu.readers import mimic3, mimic4
from datamodules.icu.sofa_table import sofa_table
from datamodules.icu.study.study import Study
from tests.helpers import column
from tests.icu_files import add_rows, at, write_mimic, write_mimic3


def read(folder, reader=mimic3):
    (records,) = reader.read_records(reader.find_files(folder))
    return records


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder = write_mimic3(tmp_path_factory.mktemp("mimic3"))
    add_rows(folder, "CHARTEVENTS", {"VALUENUM": 104, "ERROR": 1})
    rewritten = {"STATUSDESCRIPTION": "Rewritten", "ENDTIME": at(9), "RATE": 2}
    add_rows(folder, "INPUTEVENTS_MV", rewritten)
    return read(folder)


def test_carevue_and_metavision_give_the_inputs_of_mimic_iv(records, tmp_path):
    ours = joined_cohort([records], Study())
    theirs = joined_cohort([read(write_mimic(tmp_path), mimic4)], Study())
    assert ours.layout.series == theirs.layout.series
    assert ours.labels.tolist() == theirs.labels.tolist()
    for name in {f.name for f in ours.layout.series} - {"creatinine", "norepinephrine"}:
        np.testing.assert_array_equal(column(ours, name), column(theirs, name), name)
    metavision = slice(*ours.offsets[1:3])
    np.testing.assert_array_equal(
        *(column(own, "norepinephrine")[metavision] for own in (ours, theirs))
    )
    assert ours.exclusions["rows marked as errors"] == 1
    assert ours.exclusions["orders that were rewritten"] == 1
    assert records.admission["age"].tolist()[:3] == [50, 91, 52]


def test_a_carevue_rate_stands_from_when_it_is_stored_until_the_next(records):
    doses = column(joined_cohort([records], Study()), "norepinephrine")
    np.testing.assert_allclose(doses[1:7], [np.nan, 0.3, 0.1, 0.1, 0, np.nan])
    np.testing.assert_allclose(doses[15:21], [np.nan, 0.2, 0.2, 0.2, 0, np.nan])


@pytest.mark.parametrize("hours", [3, 17])
def test_cutting_the_files_changes_no_earlier_input(records, hours, tmp_path):
    whole, cut = (
        joined_cohort([own], Study(at=hours)).series
        for own in (records, read(write_mimic3(tmp_path, until=hours)))
    )
    # With no time of storing, a result that the generator holds back would be known at once.
    creatinine = [f.name for f in joined_cohort([records], Study()).layout.series].index(
        "creatinine"
    )
    np.testing.assert_array_equal(*(np.delete(own, creatinine, 1) for own in (whole, cut)))


def test_an_order_with_a_date_alone_counts_from_the_start_of_that_day(records):
    # The culture is at noon, and a GCS of 12 gives a SOFA of 2 from the first hour.
    np.testing.assert_array_equal(sepsis.onsets(records)[:4], [1, np.nan, np.nan, 1])


def test_first_day_sofa_agrees_with_mimic_code_on_the_demo(real_data):
    records = read(real_data / "mimic-iii-demo")
    ours = sofa_table([records]).query("hour < 24").groupby("id").last()
    theirs = pd.read_csv(real_data / "mimic-iii-demo-sofa/sofa.csv", dtype={"icustay_id": str})
    theirs = theirs.set_index("icustay_id").loc[ours.index].fillna(0)
    assert len(ours) == 131
    # For MIMIC-III alone, mimic-code gives no 1 or 2 to a ventilated patient.
    ventilated = records.quantities.query("quantity == 'pf_ventilated' and time <= 24")
    mild = records.stays["id"][ventilated.query("200 <= value < 400")["stay"]]
    differs = ours.index.isin(mild) & (theirs["respiration"] < ours["respiration"])
    for organ in ORGANS:
        agrees = ours[organ] == theirs[organ]
        assert agrees[~differs | (organ != "respiration")].mean() >= 0.95, organ
    assert aki.lacks(records) == sepsis.lacks(records) == []
