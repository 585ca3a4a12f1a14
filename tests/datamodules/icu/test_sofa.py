import numpy as np
import pandas as pd
import pytest

from datamodules.icu.catalogue import ORGANS
from datamodules.icu.source import IcuSource
from tests.helpers import icu

# Value -> score on both sides of each boundary of Vincent et al. 1996.
BOUNDARIES = {
    ("coagulation", "platelets"): {150: 0, 149: 1, 100: 1, 99: 2, 50: 2, 49: 3, 20: 3, 19: 4},
    ("liver", "bilirubin"): {1.1: 0, 1.2: 1, 1.9: 1, 2: 2, 5.9: 2, 6: 3, 11.9: 3, 12: 4},
    ("cardiovascular", "map"): {70: 0, 69.9: 1},
    ("cardiovascular", "dobutamine"): {0: 0, 0.1: 2},
    ("cardiovascular", "dopamine"): {0: 0, 0.1: 2, 5: 2, 5.1: 3, 15: 3, 15.1: 4},
    ("cardiovascular", "epinephrine"): {0: 0, 0.01: 3, 0.1: 3, 0.11: 4},
    ("cardiovascular", "norepinephrine"): {0: 0, 0.01: 3, 0.1: 3, 0.11: 4},
    ("cns", "gcs"): {15: 0, 14: 1, 13: 1, 12: 2, 10: 2, 9: 3, 6: 3, 5: 4},
    ("renal", "creatinine"): {1.1: 0, 1.2: 1, 1.9: 1, 2: 2, 3.4: 2, 3.5: 3, 4.9: 3, 5: 4},
}


def stay(rows, **about):
    described = {"stay": ["a"], "died": [0]} | {key: [value] for key, value in about.items()}
    return icu([("a", *row) for row in rows], described, units={"bilirubin": "mg/dL"})


def score(organ, rows):
    return stay(rows).concepts_past[-1, list(ORGANS).index(organ)]


@pytest.mark.parametrize(("organ", "variable"), BOUNDARIES)
def test_each_boundary(organ, variable):
    expected = BOUNDARIES[organ, variable]
    assert {value: score(organ, [(1, variable, value)]) for value in expected} == expected


@pytest.mark.parametrize("fio2", [0.3, 0.35, 0.55, 1])
@pytest.mark.parametrize("ventilated", [0, 1])
def test_respiration_boundaries(fio2, ventilated):
    for ratio, expected in {400: 0, 399: 1, 300: 1, 299: 2, 200: 2, 199: 3, 100: 3, 99: 4}.items():
        rows = [
            (1, "fio2", fio2),
            (1, "ventilated", ventilated),
            (2, "pao2", round(ratio * fio2, 2)),
        ]
        assert score("respiration", rows) == (expected if ventilated else min(expected, 2))


def test_a_gas_pairs_with_the_last_fresh_fio2_before_it():
    assert score("respiration", [(1, "fio2", 0.21), (1.2, "pao2", 90), (1.4, "fio2", 1)]) == 0
    assert score("respiration", [(1, "fio2", 1), (5, "pao2", 90)]) == 2
    assert score("respiration", [(1, "fio2", 1), (5.1, "pao2", 90)]) == 0


@pytest.mark.parametrize(("total", "expected"), {500: 0, 499: 3, 200: 3, 199: 4}.items())
def test_urine_boundaries(total, expected):
    rows = [(hour, "urine", 20) for hour in (4, 8, 12, 16, 20)] + [(24, "urine", total - 100)]
    assert score("renal", rows) == expected


def test_sparse_or_short_urine_charting_is_not_anuria():
    assert score("renal", [(24, "urine", 50)]) == 0
    assert score("renal", [(hour, "urine", 5) for hour in range(1, 20)]) == 0


def test_good_urine_does_not_clear_the_last_creatinine():
    rows = [(2, "creatinine", 3.8), *((hour, "urine", 80) for hour in range(1, 60))]
    cohort, renal = stay([*rows, (50, "creatinine", 1.3)]), list(ORGANS).index("renal")
    assert cohort.concepts_past[[20, 40, 55], renal].tolist() == [3, 3, 1]
    assert cohort.concepts[[10, 40, 55], renal].tolist() == [3, 1, 1]


def test_an_hour_scores_its_worst_value_not_its_mean():
    assert score("cns", [(0.2, "gcs", 15), (0.4, "gcs", 5), (0.6, "gcs", 15)]) == 4


def test_windows_against_a_plain_loop():
    values = {2: 5, 10: 14, 30: 11, 31: 15, 70: 8, 110: 15}
    points = {2: 4, 10: 1, 30: 2, 31: 0, 70: 3, 110: 0}
    cohort = stay([(time, "gcs", value) for time, value in values.items()])
    cns = list(ORGANS).index("cns")
    for hour in range(110):
        now = hour + 1
        last_known = [0, *(p for time, p in points.items() if time <= now)][-1]
        for found, start in ((cohort.concepts_past, now - 24), (cohort.concepts, now)):
            inside = [p for time, p in points.items() if start < time <= start + 24]
            assert found[hour, cns] == max(inside, default=last_known)


def test_only_the_end_of_recording_makes_a_lower_bound():
    rows = [(time, "gcs", 9) for time in range(1, 41)]
    assert stay(rows).concepts_exact.tolist() == [True] * 16 + [False] * 24
    assert stay(rows, discharge_time=300).concepts_exact.sum() == 16
    assert stay(rows, discharge_time=40.5).concepts_exact.all()
    assert stay(rows, death_time=40.5, died=1).concepts_exact.all()


def test_an_organ_without_variables_is_unknown_not_healthy():
    cohort = stay([(1, "gcs", 9), (2, "map", 80)])
    known = [concept.name for concept in cohort.layout.task.concepts if concept.assessable]
    assert known == ["cardiovascular", "cns"]
    assert np.isnan(cohort.concepts[:, [0, 1, 2, 5]]).all()


def test_first_day_total_agrees_with_the_challenge(real_data):
    folder = real_data / "physionet2012"
    cohort = IcuSource().read(folder)
    given = pd.concat(pd.read_csv(f, dtype={"RecordID": str}) for f in folder.glob("Outcomes*"))
    given = given[given["SOFA"] >= 0].set_index("RecordID")["SOFA"]
    ours = pd.Series(cohort.concepts_past[cohort.offsets[:-1] + 23].sum(1), cohort.ids)
    assert ours.corr(given, method="spearman") >= 0.93
