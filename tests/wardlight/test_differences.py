"""Paired intervals, against simulated truth and against DeLong's formula."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from wardlight.comparison.paired import differences
from wardlight.scoring.scores import RESAMPLES, with_intervals
from zoo.outcomes.class_scores import against_the_rest
from zoo.outcomes.resampling import Units


class DrawnOnce(Units):
    """The weights depend only on the number of patients, and drawing them takes the most time."""

    def __init__(self, patients):
        super().__init__(patients)
        self.weights = cache(lambda resamples: [*Units.weights(self, resamples)])


def resampled(units, event, risk):
    said = np.where(risk > 0.5, "1", "0")
    rows = pd.DataFrame({"label": np.where(event, "1", "0"), "prediction": said, "p_1": risk})
    return units.resample([against_the_rest(rows, "1", units)], RESAMPLES)


def coverage(cohorts, models=10, patients=200, rows_each=3, metrics=("auroc",)):
    """[cohort, metric] the share of pairs of models whose interval covers zero.

    All models see one signal through equal, independent noise. A patient's rows share the outcome
    and most of the noise, so rows would be the wrong thing to resample.
    """
    rng, owner = np.random.default_rng(0), np.arange(patients).repeat(rows_each)
    units, covered = DrawnOnce(pd.Series(owner)), []
    ours, theirs = np.triu_indices(models, 1)
    for _ in range(cohorts):
        signal = rng.normal(-1, 1.5, patients)
        event = (rng.random(patients) < expit(signal))[owner]
        seen = (signal + rng.normal(0, 1, (models, patients)))[:, owner]
        risks = expit(seen + rng.normal(0, 0.3, seen.shape))
        found = np.stack([resampled(units, event, risk)[[*metrics]] for risk in risks], 1)
        gaps = pd.DataFrame((found[:, theirs] - found[:, ours]).reshape(len(found), -1))
        bounds = pd.DataFrame(with_intervals(gaps, support=event.sum())).T
        covers = (bounds["low"] <= 0) & (bounds["high"] >= 0)
        covered.append(covers.to_numpy().reshape(-1, len(metrics)).mean(0))
    return pd.DataFrame(covered, columns=metrics)


def delong(event, risks):
    """The difference in AUROC and its 95% interval (DeLong, DeLong and Clarke-Pearson 1988)."""
    wins = [np.sign(risk[event][:, None] - risk[~event]) / 2 + 0.5 for risk in risks]
    gap = wins[1] - wins[0]
    variance = sum(gap.mean(axis).var(ddof=1) / gap.shape[1 - axis] for axis in (0, 1))
    return gap.mean() + np.array([0, -1.959964, 1.959964]) * np.sqrt(variance)


def against_delong(count, seed):
    rng = np.random.default_rng(seed)
    signal = rng.normal(-1.5, 1.5, count)
    event = rng.random(count) < expit(signal)
    risks = expit(signal + rng.normal(0, [[1.5], [1]], (2, count))).round(2)
    units = Units(pd.Series(range(count)))
    sides = {name: [resampled(units, event, risk)] for name, risk in zip("ab", risks, strict=True)}
    found = differences(sides, event.sum()).set_index(["run", "metric"]).loc["b", "auroc"]
    return found.filter(like="difference").to_numpy(float), delong(event, risks)


def test_intervals_of_equally_good_models_cover_zero():
    assert 0.93 <= coverage(50)["auroc"].mean() <= 0.97


@pytest.mark.parametrize("count", [300, 1000, 5000])
def test_the_interval_of_a_difference_in_auroc_is_delongs(count):
    ours, theirs = against_delong(count, seed=0)
    assert ours[0] == pytest.approx(theirs[0], abs=1e-12)
    # A percentile of 1,000 resamples has a standard error of 2% of the interval's width.
    assert ours[1:] == pytest.approx(theirs[1:], abs=0.07 * (theirs[2] - theirs[1]))
