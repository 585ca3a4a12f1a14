"""The calibration slope, intercept and curve, against other libraries' fits and planted truths."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.interpolate import CubicSpline
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from datamodules.core.task import HALVES, Task
from wardlight.scoring.calibration import Calibration

BINARY = Task("y", ("0", "1"))


def calibration(task, patients=None, **columns):
    rows = pd.DataFrame(columns).reset_index(names="id")
    return Calibration(rows, task, rows["id"] if patients is None else pd.Series(patients))


def of_risks(risks, events, patients=None):
    return calibration(BINARY, patients, p_1=risks, label=np.where(events, "1", "0"))


def values(found):
    return [each["value"] for each in found.scores().values()]


def overconfident(count, seed=0):
    """Risks whose true slope is 0.5, and the events."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(-1, 1, count)
    return expit(2 * truth + 0.5), rng.random(count) < expit(truth)


def logistic(x, events):
    return LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(x, events)


def test_slope_and_intercept_equal_independent_fits():
    risks, events = overconfident(2000)
    slope = logistic(logit(risks)[:, None], events).coef_.item()
    intercept = optimize.brentq(lambda a: (expit(logit(risks) + a) - events).sum(), -5, 5)
    assert values(of_risks(risks, events)) == pytest.approx([slope, intercept], abs=1e-6)


def test_the_curve_equals_a_fit_on_scipys_natural_splines():
    risks, events = overconfident(2000)
    knots = np.quantile(logit(risks), [0.05, 0.35, 0.65, 0.95])
    natural = CubicSpline(knots, np.eye(4), bc_type="natural")

    def basis(risks):
        inside = logit(risks).clip(knots[0], knots[-1])
        return (natural(inside) + natural(inside, 1) * (logit(risks) - inside)[:, None])[:, 1:]

    curve = pd.DataFrame(of_risks(risks, events).curve())
    expected = logistic(basis(risks), events).predict_proba(basis(curve["estimated"].to_numpy()))
    np.testing.assert_allclose(curve["observed"], expected[:, 1], atol=1e-6)
    assert ((curve["low"] < curve["observed"]) & (curve["observed"] < curve["high"])).all()


def test_intervals_cover_the_truth_when_each_patient_has_many_rows():
    covered = []
    for seed in range(200):
        found = of_risks(*np.repeat(overconfident(300, seed), 4, axis=1), np.arange(1200) // 4)
        slope = found.scores()["calibration_slope"]
        covered.append(slope["low"] < 0.5 < slope["high"])
    assert 0.92 <= np.mean(covered) <= 0.98


def test_very_sure_and_very_wrong_risks_still_have_an_intercept():
    risks, events = expit(np.linspace(-14, -12, 400)), np.arange(400) % 2 == 0
    assert values(of_risks(risks, events))[1] == pytest.approx(13, abs=1e-3)


@pytest.mark.parametrize("risks", [np.full(40, 0.3), np.linspace(0.1, 0.9, 40)])
def test_equal_or_separating_risks_have_no_slope(risks):
    slope, intercept = values(found := of_risks(risks, np.arange(40) >= 20))
    assert np.isnan(slope)
    assert np.isfinite(intercept)
    assert not found.curve()


def test_of_three_classes_it_is_the_predicted_ones():
    rng, names = np.random.default_rng(0), np.array(list("abc"))
    risks = rng.dirichlet([1, 1, 1], 600)
    labels, said = names[[rng.choice(3, p=row) for row in risks]], names[risks.argmax(1)]
    columns = {f"p_{name}": own for name, own in zip(names, risks.T, strict=True)}
    found = calibration(Task("y", tuple(names)), label=labels, prediction=said, **columns)
    expected = logistic(logit(risks.max(1))[:, None], labels == said).coef_.item()
    assert values(found)[0] == pytest.approx(expected, abs=1e-6)


def test_a_number_equals_least_squares():
    rng = np.random.default_rng(0)
    said = rng.normal(2e5, 3e4, 300)
    truth = 0.8 * said + rng.normal(0, 1e4, 300)
    found = calibration(Task("y", HALVES, target_type="number"), prediction=said, label=truth)
    expected = stats.linregress(said, truth).slope, (truth - said).mean()
    assert values(found) == pytest.approx(expected)
    intercept, interval = found.scores()["calibration_intercept"], stats.ttest_rel(truth, said)
    assert (intercept["low"], intercept["high"]) == pytest.approx(interval.confidence_interval())


@pytest.mark.parametrize("rounded", [False, True])
def test_censoring_does_not_bias_a_true_survival_model(rounded):
    rng = np.random.default_rng(0)
    hazard = np.exp(rng.normal(-2, 1, 40_000))
    event, lost = rng.exponential(1 / hazard), rng.exponential(6, 40_000)
    if rounded:
        event, lost = np.ceil(event), np.ceil(lost)
    found = calibration(
        Task("y", ("0", "1"), target_type="survival"),
        time=np.minimum(event, lost),
        label=1 * (event <= lost),
        p_by_4=1 - np.exp(-4 * hazard),
    )
    assert values(found) == pytest.approx([1, 0], abs=0.04)
