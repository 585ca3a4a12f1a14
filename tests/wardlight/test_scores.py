from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from datamodules.core.task import HourlyTask, Task
from wardlight.scoring.scores import score

TASK = HourlyTask("death", ("no", "yes"))


def scored(ids, hours, events, risks, patients=None, times=None):
    names = np.array(TASK.classes)
    table = pd.DataFrame({"id": ids, "hour": hours, "label": names[events], "p_yes": risks})
    table["prediction"] = names[(table["p_yes"] >= 0.5).astype(int)]
    distinct = table["id"].unique()
    return score(
        table, TASK, pd.Series(distinct if patients is None else patients, distinct), times
    )


@pytest.fixture
def sample():
    rng = np.random.default_rng(0)
    risks = rng.random(400).round(2)
    return (rng.random(400) < risks**2).astype(int), risks


def test_scores_equal_scikit_learns(sample):
    events, risks = sample
    found = scored(np.arange(400), 0, events, risks)
    bands = pd.Series(risks - events).groupby(np.minimum(risks * 10, 9).astype(int)).sum()
    expected = {
        "auroc": metrics.roc_auc_score(events, risks),
        "auprc": metrics.average_precision_score(events, risks),
        "brier": metrics.brier_score_loss(events, risks),
        "calibration_error": bands.abs().sum() / 400,
    }
    for name in ("accuracy", "f1", "precision", "recall"):
        expected[name] = getattr(metrics, f"{name}_score")(events, risks >= 0.5)
    assert {name: found[name]["value"] for name in expected} == pytest.approx(expected)
    accuracy = found["accuracy"]
    width = 2 * 1.96 * np.sqrt(accuracy["value"] * (1 - accuracy["value"]) / 400)
    assert accuracy["high"] - accuracy["low"] == pytest.approx(width, rel=0.15)


def test_scores_of_three_classes_equal_scikit_learns():
    rng, classes = np.random.default_rng(0), np.array(list("abc"))
    probabilities = rng.dirichlet([1, 1, 1], 300)
    labels = classes[[rng.choice(3, p=row) for row in probabilities]]
    said = classes[probabilities.argmax(1)]
    table = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in classes])
    table = table.assign(id=range(300), label=labels, prediction=said)
    found = score(table, Task("x", tuple(classes)), table["id"], None)
    expected = {
        "auroc": metrics.roc_auc_score(labels, probabilities, multi_class="ovr"),
        "accuracy": metrics.accuracy_score(labels, said),
        "f1": metrics.f1_score(labels, said, average="macro"),
        "brier": metrics.brier_score_loss(labels, probabilities),
    }
    assert {name: found[name]["value"] for name in expected} == pytest.approx(expected)


def test_more_stays_of_the_same_patients_do_not_narrow_an_interval(sample):
    once = scored(np.arange(400), 0, *sample)["auroc"]
    repeated = (np.repeat(values, 5) for values in sample)
    assert scored(np.arange(2000), 0, *repeated, np.arange(2000) // 5)["auroc"] == pytest.approx(
        once
    )


def test_alarms_by_hand():
    events = [0, 0, 1, 1, 1, 1] + [0, 0, 0, 1, 1, 1] + [0] * 12
    risks = [1, 0, 0, 1, 1, 1] + [0] * 6 + [1, 1, 0, 1] + [0] * 8
    hours = [*range(6), *range(6), *range(12)]
    times = pd.Series({"a": 6.5, "b": 7, "c": np.nan})
    found = scored(list("a" * 6 + "b" * 6 + "c" * 12), hours, events, risks, times=times)
    names = ("events_caught", "warning_hours", "false_alarms_per_patient_day")
    assert [found[name]["value"] for name in names] == pytest.approx([0.5, 2.5, 3])


def test_utility_against_the_challenges_definition():
    def utility(labels, alarms):
        onset, total = labels.index(1) + 6 if 1 in labels else None, 0
        for hour, alarm in enumerate(alarms):
            if onset is None:
                total -= 0.05 * alarm
            elif hour <= onset + 3:
                rewarded = np.interp(hour - onset, [-12.3, -12, -6, 3], [-0.05, 0, 1, 0])
                total += rewarded if alarm else np.interp(hour - onset, [-6, 3], [0, -2])
        return total

    stays = [[0] * 20 + [1] * 12, [0] * 32, [1] * 9 + [1] * 23]
    alarms = (np.random.default_rng(0).random((3, 32)) < 0.5).astype(int)
    best = [[int(1 in s and -6 <= h - s.index(1) <= 9) for h in range(32)] for s in stays]
    observed, silent, ideal = (
        sum(map(utility, stays, a, strict=True)) for a in (alarms, 0 * alarms, best)
    )
    names = np.array(TASK.classes)
    table = pd.DataFrame(
        {"id": np.repeat(list("abc"), 32), "hour": np.tile(range(32), 3), "p_yes": 0.5}
    )
    table = table.assign(label=names[np.ravel(stays)], prediction=names[alarms.ravel()])
    found = score(table, replace(TASK, utility=True), pd.Series(list("abc"), list("abc")), None)
    assert found["utility"]["value"] == pytest.approx((observed - silent) / (ideal - silent))


def test_a_large_cohort_has_exact_scores_and_delongs_interval():
    rng, count = np.random.default_rng(0), 40_000
    event = rng.random(count) < 0.3
    risk = 1 / (1 + np.exp(-rng.normal(size=count) - event))
    ids, names = np.arange(count).astype(str), np.array(["0", "1"])
    table = pd.DataFrame({"id": ids, "label": names[event * 1], "p_1": risk})
    table["prediction"] = names[(risk > 0.5) * 1]
    found = score(table, Task("y", ("0", "1")), pd.Series(ids, ids), None)["auroc"]
    assert found["value"] == pytest.approx(metrics.roc_auc_score(event, risk), abs=1e-12)
    sides = (risk[event], risk[~event]), (risk[~event], risk[event])
    variance = sum(np.var(np.sort(b).searchsorted(a) / len(b)) / len(a) for a, b in sides)
    for side, sign in (("low", -1), ("high", 1)):
        assert found[side] - found["value"] == pytest.approx(sign * 1.96 * variance**0.5, rel=0.15)


@pytest.mark.parametrize(
    ("events", "patients", "has_interval"), [(1, 200, False), (50, 1, False), (9, 200, True)]
)
def test_an_interval_needs_patients_to_resample(events, patients, has_interval):
    risks, ids = np.random.default_rng(0).random(200), pd.Series(np.arange(200))
    said = {"label": ids < events, "prediction": risks > 0.5}
    table = pd.DataFrame(said).astype(int).astype(str).assign(id=ids, p_1=risks)
    for found in score(table, Task("y", ("0", "1")), ids % patients).values():
        assert not np.isnan(found["value"])
        assert np.isnan([found["low"], found["high"]]).tolist() == [not has_interval] * 2
