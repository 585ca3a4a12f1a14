"""What a model carries from its own test to a new patient's page: an average, and its checks."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from datamodules.core.task import Task
from datamodules.io.storage import write_json
from zoo.core.model import outcome_of

FILE = "checks.json"


def average(table: pd.DataFrame, task: Task) -> float | None:
    """The mean estimate. Among several classes, that of the likeliest one would say nothing."""
    outcome = outcome_of(task)
    return float(outcome.ranking(task.scored_rows(table)).mean()) if outcome.width == 1 else None


def write(folder: Path, table: pd.DataFrame, task: Task, checks: dict[str, Any]) -> None:
    write_json(folder / FILE, {"average": average(table, task), "checks": checks})


def read(folder: Path) -> dict[str, Any]:
    """A model's folder need not have it."""
    file = folder / FILE
    return {"average": None, "checks": {}} | (json.loads(file.read_text()) if file.exists() else {})
