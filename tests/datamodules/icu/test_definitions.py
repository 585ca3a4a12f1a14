"""MIMIC-IV and MEDS, against what their columns and codes mean."""

import numpy as np
import pandas as pd

from datamodules.icu.source import IcuSource
from tests.helpers import column
from tests.icu_files import add_rows, at, write_meds, write_mimic

YEAR = 24 * 365
NAN = np.nan


def own(cohort, stay, name):
    return column(cohort, name)[cohort.rows(np.flatnonzero(cohort.ids == stay))]


def infusion(item, start, end, rate, unit="mcg/kg/min", stored=None, status="Stopped"):
    times = {"starttime": at(start), "endtime": at(end), "storetime": at(stored or start)}
    return times | {"itemid": item, "rate": rate, "rateuom": unit, "statusdescription": status}


def test_misdated_mimic_rows_are_dropped_and_counted(tmp_path):
    clean, folder = IcuSource().read(write_mimic(tmp_path / "a")), write_mimic(tmp_path / "b")
    dates = [at(-YEAR), at(YEAR), at(50 * YEAR), "2150-13-45 00:00:00", ""]
    pulses = ({"itemid": 220045, "charttime": date, "storetime": date} for date in dates)
    add_rows(folder, "icu/chartevents", *pulses)
    add_rows(folder, "icu/outputevents", {"charttime": at(9 * YEAR)})
    add_rows(
        folder, "icu/inputevents", infusion(221906, 2, 99 * YEAR, 1), infusion(221906, 9, 2, 1)
    )
    cohort = IcuSource().read(folder)
    assert cohort.digest() == clean.digest()
    np.testing.assert_array_equal(cohort.concepts, clean.concepts)
    assert cohort.exclusions == clean.exclusions | {"rows dated outside their stay": 8}


def test_mimic_infusions_run_until_stopped_in_their_own_units_and_as_known(tmp_path):
    rows = [
        infusion(222168, 0.5, 2.5, 30, status="ChangeDose/Rate"),
        infusion(222168, 2.5, 5.5, 40, stored=5.7, status="FinishedRunning"),
        infusion(222168, 5.5, 8.5, 50, stored=7.5),
        infusion(222315, 0.5, 1.5, 0.04, "units/min"),
        infusion(221289, 0.5, 1.5, 0.96, "mg/hour"),
        infusion(221749, 0.5, 1.5, 120, "mcg/min"),
        infusion(221662, 0.5, 1.5, 9, "mL/hour"),
    ]
    add_rows(write_mimic(tmp_path / "whole"), "icu/inputevents", *rows)
    cohort = IcuSource().read(tmp_path / "whole")
    expected = [30, 30, 30, 30, 30, 40, 40, 50, 0, NAN]
    np.testing.assert_array_equal(own(cohort, "300", "propofol")[:10], expected)
    drugs = ("vasopressin", "epinephrine", "phenylephrine", "dopamine")
    np.testing.assert_allclose(
        [own(cohort, "300", n)[0] for n in drugs], [2.4, 0.2, 1.5, NAN], 1e-6
    )
    assert cohort.exclusions["infusions with no rate in a usable unit, such as boluses"] == 1

    # At hour 8 the last entry is stored, but its end is not known.
    for hours, known in ((4, rows[:1]), (8, [*rows[:2], infusion(222168, 5.5, 8, 50, stored=7.5)])):
        add_rows(write_mimic(tmp_path / str(hours), hours), "icu/inputevents", *known)
        cut = IcuSource().read(tmp_path / str(hours), labelled=False)
        assert own(cut, "300", "propofol")[:hours].tolist() == expected[:hours]


def test_meds_reads_specimens_modes_units_and_running_infusions(tmp_path):
    more = [(h, "LAB//50821//mm Hg", value, None) for h, value in ((1, 90), (2, 40), (3, 45))]
    more += [(h, "LAB//52033//UNK", None, text) for h, text in ((1, "ART."), (2, "VEN."))]
    modes = ("CMV/ASSIST", "Standby", "NIV")
    more += [(h + 1, "LAB//223849//UNK", 49, text) for h, text in enumerate(modes)]
    more += [(1, "LAB//50960//mEq/L", 2, None)]
    more += [(0.5, "INFUSION_START//222168", 30, None), (3.5, "INFUSION_END//222168", 400, None)]
    more += [(1.2, "INFUSION_START//222168", None, None), (1.3, "INFUSION_END//222168", 20, None)]
    cohort = IcuSource(mapping="mimic4").read(write_meds(tmp_path, more=more))
    for name, expected in {
        "pao2": [90, NAN, NAN],
        "ventilated": [1, 0, 0],
        "magnesium": [2.431],
        "propofol": [30, 30, 30, 0, NAN],
    }.items():
        np.testing.assert_allclose(own(cohort, "1#1", name)[: len(expected)], expected, 1e-6)


def test_a_meds_stay_with_no_discharge_ends_before_the_next(tmp_path):
    later = [(500, "ICU_ADMISSION//MICU"), (505, "LAB//220045//bpm"), (510, "ICU_DISCHARGE//MICU")]
    more = [(*event, 80, None) for event in (*later, (200, "LAB//220045//bpm"))]
    write_meds(tmp_path, more=more, without=("ICU_DISCHARGE//MICU", "MEDS_DEATH"))
    cohort = IcuSource(mapping="mimic4").read(tmp_path)
    assert pd.Series(cohort.lengths, cohort.ids)[["1#1", "1#2"]].tolist() == [36, 9]
    assert cohort.exclusions["events from outside every ICU stay"] == 1
