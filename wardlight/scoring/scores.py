"""Test scores, with 95% intervals from resampling patients."""

import numpy as np
import pandas as pd

from datamodules.core.task import Task
from wardlight.scoring.alarms import ALARMS
from zoo.core.model import outcome_of
from zoo.outcomes.resampling import Units

RESAMPLES = 1000
FEWEST_SCORED = 5
"""Of the scarcest sort, such as those with the event. Fewer show a certainty that is not there."""
MOSTLY_DEFINED = 0.97
"""A score that more resamples than the rest lack rests on three patients or fewer."""


def score(
    table: pd.DataFrame,
    task: Task,
    patients: pd.Series,
    event_times: pd.Series | None = None,
    resamples: int = RESAMPLES,
) -> dict[str, dict[str, float]]:
    """`table` is a prediction table. `patients` and `event_times` are indexed by its ids."""
    table = table.reset_index(drop=True)
    outcome, owners, rows = outcome_of(task), table["id"].map(patients), task.scored_rows(table)
    scorers = [outcome.scorer(rows, units := Units(owners))]
    if task.kind in ALARMS and f"p_{task.classes[-1]}" in table:
        event, alarm = (table[key] == task.classes[-1] for key in ("label", "prediction"))
        scorers += ALARMS[task.kind](
            table.assign(event=event, alarm=alarm), task, units, event_times
        )
    with np.errstate(invalid="ignore", divide="ignore"):
        found = pd.concat(
            pd.DataFrame({k: v for scorer in scorers for k, v in scorer(weights).items()})
            for weights in units.weights(resamples)
        )
    values, draws = found.iloc[0], found.iloc[1:]
    bounds = intervals(draws, outcome.support(rows, owners[rows.index]))
    return {
        # Resampling inflates the calibration error, at times past the sample's own.
        str(name): {"value": value, "low": float(np.minimum(low, value)), "high": high}
        for (name, (low, high)), value in zip(bounds.items(), values, strict=True)
        if not task.estimates or name in ("auroc", "auprc")
    }


def intervals(draws: pd.DataFrame, support: int) -> pd.DataFrame:
    """[(low, high), score], missing where there was too little to resample."""
    bounds = draws.quantile([0.025, 0.975])
    varies = (draws.notna().mean() >= MOSTLY_DEFINED) & (bounds.diff().iloc[1] > 1e-12)
    return bounds * np.where(varies & (support >= FEWEST_SCORED), 1, np.nan)
