"""What fine-tuning chose, and what it gained on the test patients, for `metrics["pretrained"]`."""

import json
from typing import Any

import numpy as np
import pandas as pd

from datamodules.core.task import Task
from wardlight.run.folder import Run
from wardlight.scoring.scores import RESAMPLES, intervals
from zoo.core.model import outcome_of
from zoo.outcomes.resampling import Units

COMPARED = "compared"
"""In a run's folder, that of the models that it is compared with."""
TITLES = {
    "fine_tuned": "Fine-tuned",
    "untouched": "The pretrained weights, untouched",
    "from_scratch": "The same architecture from scratch",
    "boosting": "Boosted trees from scratch",
}


def gains(
    run: Run, last: int, table: pd.DataFrame, task: Task, patients: pd.Series
) -> dict[str, Any]:
    """`table` has the predictions of all folds, and `last` is the fold whose model is kept."""
    validation = json.loads((run.fold(last) / "model/validation.json").read_text())
    found: dict[str, Any] = {k: validation[k] for k in ("hold", "unfrozen") if k in validation}
    tables = {"fine_tuned": table}
    for name in TITLES:
        if files := sorted((run.folder / COMPARED / name).glob("folds/*/predictions.parquet")):
            tables[name] = pd.concat(map(pd.read_parquet, files))
    if len(tables) > 1:
        found["compared"] = _compared(tables, task, patients)
    return found


def _compared(tables: dict[str, pd.DataFrame], task: Task, patients: pd.Series) -> dict[str, Any]:
    """All are scored on the same resamples of patients, so a gain has an interval of its own."""
    outcome, columns = outcome_of(task), {}
    for name, table in tables.items():
        rows = task.scored_rows(table.sort_values("id", kind="stable", ignore_index=True))
        units = Units(owners := rows["id"].map(patients))
        scorer = outcome.scorer(rows, units)
        with np.errstate(invalid="ignore", divide="ignore"):
            each = [scorer(weights)[outcome.headline] for weights in units.weights(RESAMPLES)]
        columns[name], support = np.concatenate(each), outcome.support(rows, owners)

    def summary(draws: np.ndarray) -> dict[str, float]:
        low, high = intervals(pd.DataFrame(draws[1:]), support)[0]
        return {"value": draws[0], "low": low, "high": high}

    return {
        name: {"title": TITLES[name], "score": outcome.headline}
        | summary(draws)
        | ({} if name == "fine_tuned" else {"gain": summary(columns["fine_tuned"] - draws)})
        for name, draws in columns.items()
    }
