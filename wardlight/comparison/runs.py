"""A finished run as a comparison reads it, and whether two of them can be compared."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.core.task import Task
from wardlight.comparison import cases
from wardlight.config.compose import PATHS, flat
from wardlight.run.folder import Run

INCIDENTAL = (
    "seed", "explain", "wandb.", "data.split_seed", "data.workers", "trainer.enable_progress_bar",
    *PATHS,
)  # fmt: skip
"""Runs that differ only in keys that begin so repeat one experiment."""


class FinishedRun:
    """Only tables, JSON and YAML are read, so a user's own model needs no import."""

    def __init__(self, folder: Path) -> None:
        self.folder, run = folder, Run(folder)
        if not (folder / "config.yaml").exists() or (folder / "model.json").exists():
            raise InputError(f"{folder} is no run folder. Give one that training printed.")
        self.predictions, self.metrics = run.predictions, run.metrics
        try:
            self.config = dict(flat(yaml.safe_load((folder / "config.yaml").read_text("utf-8"))))
            described = json.loads((folder / "model/model.json").read_text("utf-8"))
            self.model, self.task = described["model"], Task.from_dict(described["schema"]["task"])
            self.seed, kept = self.config["seed"], folder / cases.FILE
            self._kept = pd.read_parquet(kept).set_index("id") if kept.exists() else None
        except (OSError, ValueError, KeyError, AttributeError, yaml.YAMLError) as error:
            raise InputError(f"{folder} is damaged or incomplete. Copy it again.") from error
        digest = folder / "checkpoints/data.txt"
        self.data_digest = digest.read_text() if digest.exists() else None

    @cached_property
    def cases(self) -> pd.DataFrame | None:
        """A folder that kept none gets them from its data, if that is still at hand."""
        is_download = self.config.get("data.url") and not self.config["data.path"]
        if self._kept is not None or is_download:
            return self._kept
        try:
            cohort = cases.read_again(self.config, self.predictions)
        except InputError:
            return None
        return cases.describe(cohort, self.predictions["id"], self.config["data.subgroups"])

    @property
    def experiment(self) -> dict[str, Any]:
        """What it shares with its repeats under other seeds."""
        data = self.data_digest or [self.config.get(key) for key in PATHS]
        return {"data": data} | {
            key: value for key, value in self.config.items() if not key.startswith(INCIDENTAL)
        }

    @cached_property
    def truth(self) -> pd.DataFrame:
        """The outcome of each scored row, indexed by id and by hour where there are hours."""
        rows = self.task.scored_rows(self.predictions)
        return rows.set_index(list(rows.filter(["id", "hour"]))).filter(["time", "label"])


def check_alike(first: FinishedRun, other: FinishedRun) -> list[str]:
    """Refuse runs of other patients or outcomes. Returns what the reader should know."""
    if reason := _other_question(first, other):
        raise InputError(f"{first.folder} and {other.folder} cannot be compared: {reason}")
    if first.data_digest and first.data_digest == other.data_digest:
        return []
    pair, differs = f"{first.folder.name} and {other.folder.name}", pd.Series()
    if first.cases is not None and other.cases is not None:
        differs = cases.differing_inputs(first.cases, other.cases)
    if differs.empty:
        return [f"The patients of {pair} could be matched only by their ids and outcomes."]
    names = ", ".join(differs.index[differs][:5])
    if differs.mean() > 0.5:
        raise InputError(
            f"{first.folder} and {other.folder} cannot be compared: their ids are equal, but they "
            f"are other patients, since {differs.sum()} of the {len(differs)} inputs that both "
            f"have differ, such as {names}. Train both on the same data."
        )
    return [f"{pair} read other values of {names} for the same patients."] * bool(names)


def _other_question(first: FinishedRun, other: FinishedRun) -> str | None:
    a, b, ours, theirs = first.task, other.task, first.truth, other.truth
    if ours.equals(theirs) and a.classes == b.classes:
        return None
    if fold_name(a.outcome) != fold_name(b.outcome):
        return f"one predicts {a.outcome}, and the other {b.outcome}. Give both the same outcome."
    if a.target_type != b.target_type:
        return (
            f"their outcomes are of the types {a.target_type} and {b.target_type}. Give both the "
            "same data.target_type."
        )
    if a.classes != b.classes:
        return (
            f"their outcomes have the classes {list(a.classes)} and {list(b.classes)}. Give both "
            "the same data.positive."
        )
    ids, others = (set(own.index.get_level_values("id")) for own in (ours, theirs))
    if ids != others:
        return (
            f"they were tested on other patients. Of {len(ids):,} and {len(others):,} test cases, "
            f"{len(ids & others):,} are shared. Give both the same data, folds and data.split_seed."
        )
    if not ours.index.equals(theirs.index):
        return "they predict at other hours. Give both the same data and data.at."
    differs = (ours != theirs).any(axis=1)
    if not differs.any():
        return None
    return (
        f"their ids are equal, but {differs.sum():,} of {len(ours):,} outcomes differ, as for "
        f"'{ours.reset_index()['id'][differs.argmax()]}'. So they have other patients or "
        "another outcome. Train both on the same data."
    )
