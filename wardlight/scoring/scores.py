"""Test scores, with 95% intervals from resampling patients."""

import numpy as np
import pandas as pd

from datamodules.core.task import Task
from wardlight.scoring.alarms import ALARMS
from zoo.core.model import outcome_of
from zoo.outcomes.resampling import Scorer, Units

RESAMPLES = 1000
FEWEST_SCORED = 5
"""Of the scarcest sort, such as those with the event. Fewer show a certainty that is not there."""
MOSTLY_DEFINED = 0.97
"""A score that more resamples than the rest lack rests on three patients or fewer."""
OF_RANKS = r"auroc|auprc|c_index"
"""Matches the scores that depend only on the order of the estimates."""


def score(
    table: pd.DataFrame,
    task: Task,
    patients: pd.Series,
    event_times: pd.Series | None = None,
    resamples: int = RESAMPLES,
) -> dict[str, dict[str, float]]:
    """`table` is a prediction table. `patients` and `event_times` are indexed by its ids."""
    table = table.reset_index(drop=True)
    owners, rows = table["id"].map(patients), task.scored_rows(table)
    units = Units(owners)
    found = units.resample(scorers(table, task, units, event_times), resamples)
    if task.estimates:
        found = found.filter(regex=OF_RANKS)
    return with_intervals(found, outcome_of(task).support(rows, owners[rows.index]))


def scorers(
    table: pd.DataFrame, task: Task, units: Units, event_times: pd.Series | None
) -> list[Scorer]:
    found = [outcome_of(task).scorer(task.scored_rows(table), units)]
    if task.kind in ALARMS and f"p_{task.classes[-1]}" in table:
        event, alarm = (table[key] == task.classes[-1] for key in ("label", "prediction"))
        found += ALARMS[task.kind](table.assign(event=event, alarm=alarm), task, units, event_times)
    return found


def with_intervals(found: pd.DataFrame, support: int) -> dict[str, dict[str, float]]:
    """`found` is [the sample and then each resample, score]."""
    values, bounds = found.iloc[0], intervals(found.iloc[1:], support)
    return {
        # Resampling inflates the calibration error, at times past the sample's own.
        str(name): {
            "value": value,
            "low": float(np.minimum(low, value)),
            "high": float(np.maximum(high, value)),
        }
        for (name, (low, high)), value in zip(bounds.items(), values, strict=True)
    }


def intervals(draws: pd.DataFrame, support: int) -> pd.DataFrame:
    """[(low, high), score], missing where there was too little to resample."""
    bounds = draws.quantile([0.025, 0.975])
    varies = (draws.notna().mean() >= MOSTLY_DEFINED) & (bounds.diff().iloc[1] > 1e-12)
    return bounds * np.where(varies & (support >= FEWEST_SCORED), 1, np.nan)
