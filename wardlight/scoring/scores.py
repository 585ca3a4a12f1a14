"""Test scores, with 95% intervals from resampling patients.

Every score is a function of sums over patients, so a resample is a vector of patients' weights,
and a thousand of them cost one sparse product each hundred.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datamodules.core.task import Task
from wardlight.scoring.episodes import numbered
from zoo.core.predictions import headline_rows

RESAMPLES = 1000
MOST_UNITS = 4000
"""More patients than this are resampled in as many random groups, which vary just as much. More
distinct risks are merged in the resamples, which moves an interval by about 0.0001."""
CALIBRATION_BINS = 10
type Scorer = Callable[[np.ndarray], dict[str, np.ndarray]]
"""[patient, resample] weights -> each score's [resample] values."""


def score(
    table: pd.DataFrame,
    task: Task,
    patients: pd.Series,
    event_times: pd.Series | None,
    resamples: int = RESAMPLES,
) -> dict[str, dict[str, float]]:
    """`table` is a prediction table. `patients` and `event_times` are indexed by its ids."""
    owner, distinct = pd.factorize(table["id"].map(patients))
    if len(distinct) > MOST_UNITS:
        owner = np.random.default_rng(0).permutation(len(distinct))[owner] % MOST_UNITS
        distinct = distinct[:MOST_UNITS]

    def against_the_rest(name: str) -> pd.DataFrame:
        event, alarm = table["label"] == name, table["prediction"] == name
        return table.assign(
            owner=owner, risk=table[f"p_{name}"].astype(float), event=event, alarm=alarm
        )

    if len(task.classes) > 2:
        each = [against_the_rest(name) for name in task.classes if (table["label"] == name).any()]
        scorers = [_multiclass(each, table, task, len(distinct))]
    else:
        rows = against_the_rest(task.classes[1])
        scorers = [_binary(headline_rows(rows, task), len(distinct))]
        if task.hourly:
            scorers.append(_alarms(rows, len(distinct), event_times))
        if task.rate and table["recording"].duplicated().any():
            scorers.append(_seizures(rows, len(distinct)))
        if task.utility:
            scorers.append(_utility(rows, len(distinct)))

    def measure(weights: np.ndarray) -> pd.DataFrame:
        with np.errstate(invalid="ignore", divide="ignore"):
            return pd.DataFrame({k: v for scorer in scorers for k, v in scorer(weights).items()})

    rng, evenly = np.random.default_rng(0), np.full(len(distinct), 1 / len(distinct))
    draws = (rng.multinomial(len(distinct), evenly, 100).T for _ in range(resamples // 100))
    bounds = pd.concat([measure(np.ascontiguousarray(d, float)) for d in draws]).quantile(
        [0.025, 0.975]
    )
    values = measure(np.ones((len(distinct), 1)))
    return {
        # Resampling inflates the calibration error, at times past the sample's own.
        str(name): {"value": value, "low": min(low, value), "high": high}
        for (name, (low, high)), value in zip(bounds.items(), values.iloc[0], strict=True)
        if not task.estimates or name in ("auroc", "auprc")
    }


def _sums(
    owner: pd.Series, patients: int, values: np.ndarray | pd.Series, bins: np.ndarray | int = 0
) -> sparse.csr_array:
    """[bin, patient] the sums of the rows' values."""
    at = np.broadcast_to(bins, len(owner)), owner.to_numpy()
    shape = np.max(bins, initial=0) + 1, patients
    matrix = sparse.csr_array((np.asarray(values, dtype=np.float64), at), shape=shape)
    matrix.eliminate_zeros()
    return matrix


def _binary(rows: pd.DataFrame, patients: int) -> Scorer:
    owner = rows["owner"]
    risk, event, alarm = (rows[name].to_numpy() for name in ("risk", "event", "alarm"))
    # Only a risk's place among the events' risks matters. Bins run from high risk to low.
    cuts = np.unique(-risk[event])
    place = cuts.searchsorted(-risk) + cuts.searchsorted(-risk, "right")
    exact = merged = [_sums(owner, patients, part, place) for part in (event, ~event)]
    if (width := 1 + len(cuts) // MOST_UNITS * 2) > 1:
        merged = [_sums(owner, patients, part, place // width) for part in (event, ~event)]
    band = np.minimum(risk * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64)
    excess = _sums(owner, patients, risk - event, band)
    plain = (alarm & event, alarm, alarm == event, (risk - event) ** 2)
    totals = sparse.vstack([_sums(owner, patients, values) for values in plain])

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        hit, miss = (own @ weights for own in (exact if weights.shape[1] == 1 else merged))
        hits, misses = hit.cumsum(0), miss.cumsum(0)
        positive, count = hits[-1], hits[-1] + misses[-1]
        caught, alarms, right, squared = totals @ weights
        return {
            "auroc": (miss * (hits - hit / 2)).sum(0) / (positive * misses[-1]),
            "auprc": (hit * hits / np.maximum(hits + misses, 1)).sum(0) / positive,
            "accuracy": right / count,
            "f1": 2 * caught / (alarms + positive),
            "precision": caught / np.maximum(alarms, 1),
            "recall": caught / positive,
            "brier": squared / count,
            "calibration_error": np.abs(excess @ weights).sum(0) / count,
        }

    return measure


def _multiclass(each: list[pd.DataFrame], table: pd.DataFrame, task: Task, patients: int) -> Scorer:
    """Means over the classes; the Brier score is their sum, and calibration is of the top class."""
    probabilities = table[[f"p_{name}" for name in task.classes]].to_numpy(np.float64)
    right = table["label"] == table["prediction"]
    top = _binary(each[0].assign(risk=probabilities.max(1), event=right, alarm=True), patients)
    squared = (probabilities - (table[["label"]].to_numpy() == task.classes)) ** 2
    brier, count = (
        _sums(each[0]["owner"], patients, v) for v in (squared.sum(1), np.ones(len(table)))
    )
    scorers = [_binary(rows, patients) for rows in each]

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        found, overall = [scorer(weights) for scorer in scorers], top(weights)
        means = {key: pd.DataFrame([f[key] for f in found]).mean().to_numpy() for key in overall}
        pooled = {key: overall[key] for key in ("accuracy", "calibration_error")}
        return means | pooled | {"brier": (brier @ weights / (count @ weights))[0]}

    return measure


def _alarms(table: pd.DataFrame, patients: int, event_times: pd.Series | None) -> Scorer:
    """An event is caught by an alarm in a positive hour. An unbroken run of alarms is one alarm."""
    new = (table["id"] != table["id"].shift()) | ~table["alarm"].shift(fill_value=False)
    alarms = table[table["alarm"]]
    runs = alarms.groupby(new.cumsum()[table["alarm"]]).agg(
        owner=("owner", "first"), true=("event", "any")
    )
    events = table[table["event"]].drop_duplicates("id")
    caught = alarms[alarms["event"]].drop_duplicates("id")
    warning = caught["hour"] * 0
    if event_times is not None:
        warning = event_times[caught["id"]].to_numpy() - caught["hour"] - 1
    parts = ((events, 1), (caught, 1), (caught, warning), (runs, ~runs["true"]), (table, 1 / 24))
    return _events(parts, patients, None if event_times is None else "warning_hours")


def _seizures(table: pd.DataFrame, patients: int) -> Scorer:
    """A seizure is caught by an alarm in any of its windows, and is known when that one ends."""
    marked, flagged = (
        table.assign(run=numbered(table, table[key])).dropna(subset="run")
        for key in ("event", "alarm")
    )
    marked["delay"] = marked["end"] - marked.groupby("run")["start"].transform("min")
    caught = marked[marked["alarm"]].drop_duplicates("run")
    runs = flagged.groupby("run").agg(owner=("owner", "first"), true=("event", "any"))
    days = (table["end"] - table["start"]) / 86400
    parts = (
        (marked.drop_duplicates("run"), 1),
        (caught, 1),
        (caught, caught["delay"]),
        (runs, ~runs["true"]),
        (table, days),
    )
    return _events(parts, patients, "detection_delay_seconds")


def _events(parts: Iterable[tuple[pd.DataFrame, Any]], patients: int, timing: str | None) -> Scorer:
    """`parts` are rows and amounts of: events, caught ones, their timing, false alarms, days."""
    totals = sparse.vstack(
        [_sums(rows["owner"], patients, np.broadcast_to(v, len(rows))) for rows, v in parts]
    )

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        happened, foreseen, time, false, days = totals @ weights
        found = {"events_caught": foreseen / happened, "false_alarms_per_patient_day": false / days}
        return found if timing is None else found | {timing: time / foreseen}

    return measure


def _utility(table: pd.DataFrame, patients: int) -> Scorer:
    """Reyna et al. 2020: 0 for never alarming, and 1 for the best alarms possible.

    `gain` is what an alarm earns over silence. It rises from 12 h before the onset, takes in the
    penalty for silence from 6 h before it, and ends 3 h after it.
    """
    onset = table["hour"].where(table["event"]).groupby(table["id"]).transform("min") + 6
    since = (table["hour"] - onset).fillna(-np.inf).to_numpy()
    early, late = np.maximum((since + 12) / 6, -0.05), 1 + (since.clip(-6) + 6) / 9
    gain = np.select([since <= -6, since <= 3], [early, late], 0)
    earned, best = (
        _sums(table["owner"], patients, v) for v in (gain * table["alarm"], gain.clip(0))
    )
    return lambda weights: {"utility": (earned @ weights / _or_nan(best @ weights))[0]}


def _or_nan(totals: np.ndarray) -> np.ndarray:
    """A resample with no event has no score, and is left out of the interval."""
    return np.where(totals > 0, totals, np.nan)
