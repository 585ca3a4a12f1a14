"""What a model carries from its own test to a new patient's page: an average, and its checks."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.task import Task
from datamodules.io.storage import write_json
from zoo.core.model import outcome_of

FILE = "checks.json"


@dataclass
class Tested:
    average: float | None = None
    checks: dict[str, Any] = field(default_factory=dict)


def average(table: pd.DataFrame, task: Task) -> float | None:
    """The mean estimate. Among several classes, that of the likeliest one would say nothing."""
    outcome = outcome_of(task)
    return float(outcome.ranking(task.scored_rows(table)).mean()) if outcome.width == 1 else None


def write(folder: Path, tested: Tested) -> None:
    write_json(folder / FILE, asdict(tested))


def read(folder: Path) -> Tested:
    """A model's folder need not have it."""
    file = folder / FILE
    try:
        return Tested(**json.loads(file.read_text())) if file.exists() else Tested()
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is damaged. Copy it again.") from error
