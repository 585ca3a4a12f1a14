"""The scores of classes, as functions of patients' weights."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from zoo.outcomes.resampling import MOST_UNITS, Scorer, Units

CALIBRATION_BINS = 10


def against_the_rest(rows: pd.DataFrame, name: str, units: Units) -> Scorer:
    event, alarm = ((rows[column] == name).to_numpy() for column in ("label", "prediction"))
    return _binary(rows, rows[f"p_{name}"].to_numpy(float), event, alarm, units)


def _binary(
    rows: pd.DataFrame, risk: np.ndarray, event: np.ndarray, alarm: np.ndarray, units: Units
) -> Scorer:
    # Only a risk's place among the events' risks matters. Bins run from high risk to low.
    cuts = np.unique(-risk[event])
    place = cuts.searchsorted(-risk) + cuts.searchsorted(-risk, "right")
    exact = merged = [units.sums(rows, part, place) for part in (event, ~event)]
    # Very many distinct risks are merged in the resamples, which moves an interval by about 0.0001.
    if (width := 1 + len(cuts) // MOST_UNITS * 2) > 1:
        merged = [units.sums(rows, part, place // width) for part in (event, ~event)]
    band = np.minimum(risk * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64)
    excess = units.sums(rows, risk - event, band)
    totals = units.totals(rows, alarm & event, alarm, alarm == event, (risk - event) ** 2)

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        hit, miss = (own @ weights for own in (exact if weights.shape[1] == 1 else merged))
        hits, misses = hit.cumsum(0), miss.cumsum(0)
        positive, count = hits[-1], hits[-1] + misses[-1]
        caught, alarms, right, squared = totals @ weights
        cleared = right - caught
        return {
            "auroc": (miss * (hits - hit / 2)).sum(0) / (positive * misses[-1]),
            "auprc": (hit * hits / np.maximum(hits + misses, 1)).sum(0) / positive,
            "accuracy": right / count,
            "f1": 2 * caught / (alarms + positive),
            "precision": caught / np.maximum(alarms, 1),
            "recall": caught / positive,
            "specificity": cleared / misses[-1],
            "npv": cleared / (count - alarms),
            "brier": squared / count,
            "calibration_error": np.abs(excess @ weights).sum(0) / count,
        }

    return measure


def multiclass(rows: pd.DataFrame, classes: Sequence[str], units: Units) -> Scorer:
    """Means over the classes; the Brier score is their sum, and calibration is of the top class."""
    probabilities = rows[[f"p_{name}" for name in classes]].to_numpy(np.float64)
    right = (rows["label"] == rows["prediction"]).to_numpy()
    top = _binary(rows, probabilities.max(1), right, np.ones_like(right), units)
    squared = (probabilities - (rows[["label"]].to_numpy() == classes)) ** 2
    totals = units.totals(rows, squared.sum(1), 1)
    scorers = [against_the_rest(rows, name, units) for name in rows["label"].unique()]

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        found, overall = [scorer(weights) for scorer in scorers], top(weights)
        means = {key: pd.DataFrame([f[key] for f in found]).mean().to_numpy() for key in overall}
        pooled = {key: overall[key] for key in ("accuracy", "calibration_error")}
        return means | pooled | {"brier": np.divide(*totals @ weights)}

    return measure
