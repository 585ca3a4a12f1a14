"""Whether estimates can be taken at their word: a slope, an intercept and a smooth curve.

Each is a regression of what happened on what was estimated (Van Calster et al. 2019):

    slope       link(observed) = a + slope * link(estimate)
    intercept   link(observed) = intercept + link(estimate)
    curve       link(observed) = a restricted cubic spline of link(estimate)

The link is the logit for a risk, and the identity for a number. Intervals come from the sandwich
variance over patients, which allows for a patient's many rows and needs no refitting.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit

from datamodules.core.survival import kaplan_meier
from datamodules.core.task import Task
from wardlight.scoring.scores import FEWEST_SCORED
from zoo.core.model import outcome_of
from zoo.outcomes.survival_scores import reported

SUREST = 1e-7
"""Single precision cannot tell a risk that is nearer to 1 from certainty."""
KNOTS = {100: (0.05, 0.35, 0.65, 0.95), 10: (0.1, 0.5, 0.9)}
"""By the least number of patients of the scarcest sort: the quantiles at which the spline bends."""
CURVE_POINTS = 41
NEWTON_STEPS = 60


class Pairs(NamedTuple):
    """[row] each estimate, and what happened."""

    estimated: np.ndarray
    observed: np.ndarray
    weights: np.ndarray
    is_risk: bool = True

    def link(self, estimates: np.ndarray) -> np.ndarray:
        return logit(estimates.clip(SUREST, 1 - SUREST)) if self.is_risk else estimates

    def mean(self, linear: np.ndarray) -> np.ndarray:
        return expit(linear) if self.is_risk else linear


def _classes(rows: pd.DataFrame, task: Task) -> Pairs:
    """Of two classes the event, and of more the predicted one."""
    about = task.classes[1] if len(task.classes) == 2 else rows["prediction"]
    estimated = outcome_of(task).ranking(rows).to_numpy(float)
    return Pairs(estimated, (rows["label"] == about).to_numpy(float), np.ones(len(rows)))


def _number(rows: pd.DataFrame, task: Task) -> Pairs:
    estimated, observed = rows[["prediction", "label"]].to_numpy(float).T
    return Pairs(estimated, observed, np.ones(len(rows)), is_risk=False)


def _survival(rows: pd.DataFrame, task: Task) -> Pairs:
    """The event by the middle reported time. Those still followed stand in for the censored."""
    by_time = list(reported(rows).items())
    time, risk = by_time[len(by_time) // 2]
    times, events = rows["time"].to_numpy(float), rows["label"].to_numpy() == 1
    happened = events & (times <= time)
    # At one time events come first, so an event needs follow-up only until just before it.
    until = np.where(happened, np.nextafter(times, -np.inf), time)
    staying = kaplan_meier(times, events, until, of_censoring=True)
    is_known = happened | (times > time)
    weights = np.divide(1, staying, out=np.zeros(len(rows)), where=is_known)
    return Pairs(risk, happened.astype(float), weights)


class Calibration:
    """`rows` are the scored rows of a prediction table, and `patients` is indexed by its ids."""

    def __init__(self, rows: pd.DataFrame, task: Task, patients: pd.Series) -> None:
        pairs_of = {"classes": _classes, "number": _number, "survival": _survival}
        self.pairs = pairs = pairs_of[task.target_type](rows, task)
        self.owners = owners = pd.factorize(rows["id"].map(patients))[0]
        self.linked = pairs.link(pairs.estimated)
        self.centre, self.spread = self.linked.mean(), self.linked.std() or 1.0
        sorts = [pairs.observed == 0, pairs.observed == 1] if pairs.is_risk else [True]
        self.support = min(len(np.unique(owners[(pairs.weights > 0) & own])) for own in sorts)

    def scores(self) -> dict[str, dict[str, float]]:
        ones = np.ones((len(self.linked), 1))
        line = np.column_stack([ones, (self.linked - self.centre) / self.spread])
        found = {
            "calibration_slope": self._estimate(line, np.array([[0, 1 / self.spread]])),
            "calibration_intercept": self._estimate(ones, ones[:1], offset=self.linked),
        }
        return {
            name: dict(zip(("value", "low", "high"), each[:, 0].tolist(), strict=True))
            for name, each in found.items()
        }

    def curve(self) -> dict[str, list[float]]:
        """`observed`, `low` and `high` at each of `estimated`. Empty if too few patients tell."""
        shares = next((own for least, own in KNOTS.items() if self.support >= least), None)
        if shares is None:
            return {}
        scaled = (self.linked - self.centre) / self.spread
        knots = np.unique(np.quantile(scaled, shares))
        least, most = np.quantile(self.pairs.estimated, [0.01, 0.99])
        grid = np.linspace(least, most, CURVE_POINTS)
        wanted = spline((self.pairs.link(grid) - self.centre) / self.spread, knots)
        found = self.pairs.mean(self._estimate(spline(scaled, knots), wanted))
        if np.isnan(found[0]).any():
            return {}
        columns = np.vstack([grid, found]).tolist()
        return dict(zip(("estimated", "observed", "low", "high"), columns, strict=True))

    def _estimate(
        self, design: np.ndarray, wanted: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """[(value, low, high), row of `wanted`] for those combinations of the coefficients."""
        fitted = _fit(self.pairs, design, offset)
        if fitted is None:
            return np.full((3, len(wanted)), np.nan)
        coefficients, information, residuals = fitted
        by_patient = np.stack([np.bincount(self.owners, residuals * own) for own in design.T])
        influence, count = wanted @ np.linalg.solve(information, by_patient), by_patient.shape[1]
        margin = np.full(len(wanted), np.nan)
        if self.support >= FEWEST_SCORED:
            variance = (influence**2).sum(1) * count / (count - 1)
            margin = stdtrit(count - 1, 0.975) * np.sqrt(variance)
        value = wanted @ coefficients
        return np.stack([value, value - margin, value + margin])


def spline(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """[value, term] of a cubic spline that is straight beyond its outer knots."""
    cubes = np.maximum(values[:, None] - knots, 0) ** 3
    terms = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([np.ones(len(values)), values, terms[:, :-1] - terms[:, -1:]])


def _fit(
    pairs: Pairs, design: np.ndarray, offset: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Newton's method: the coefficients, their information, and the weighted residuals.

    There is no answer if the estimates are all alike, or if they separate the outcomes perfectly.
    """
    coefficients = np.zeros(design.shape[1])
    for _ in range(NEWTON_STEPS):
        mean = pairs.mean(design @ coefficients + offset)
        residuals = pairs.weights * (pairs.observed - mean)
        curvature = pairs.weights * (mean * (1 - mean) if pairs.is_risk else 1)
        information = (design.T * curvature) @ design
        if np.linalg.matrix_rank(information, tol=1e-9) < len(coefficients):
            return None
        step = np.linalg.solve(information, design.T @ residuals)
        if np.abs(step).max() < 1e-8 * (1 + np.abs(coefficients).max()):
            return coefficients, information, residuals
        # Where risks are near 0 or 1 the curvature vanishes, and a whole step would overshoot.
        reach = np.sqrt(step @ (design.T @ design) @ step / len(design)) if pairs.is_risk else 0
        coefficients += step / max(1, reach / 2)
    return None
