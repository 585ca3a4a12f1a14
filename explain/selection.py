"""Which cases to explain and to show."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.task import GridTask, Task
from explain.question import Question
from zoo.core.model import outcome_of
from zoo.core.predictions import case_rows

STEPS_PER_GROUP = 8192
RESEEDED_CASES = 16
"""Methods that sample explain this many cases twice, to see how much the seed matters."""


class Roster(Protocol):
    """Arrays by position in the cohort."""

    ids: np.ndarray
    patients: np.ndarray

    @property
    def lengths(self) -> np.ndarray: ...


def notable(rows: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Of `case_rows`, the highest estimates and the worst misses, each with its `reason`."""
    groups = outcome_of(task).notable(rows)
    return pd.concat([group.assign(reason=reason) for reason, group in groups.items()])


def choose(
    table: pd.DataFrame,
    roster: Roster,
    task: Task,
    question: Question,
    most: int,
    seed: int,
    extremes: bool = True,
) -> pd.DataFrame:
    """At most `most` rows of a prediction table: the notable cases, then a random sample."""
    if question.hour is not None:
        table = table[table["hour"] == question.hour]
    if question.since is not None:
        table = table[table["hour"] > question.since]
    if table.empty:
        hour = question.since if question.hour is None else question.hour
        raise InputError(f"No stay has anything to explain at or after hour {hour}. Ask earlier.")
    rows = case_rows(table, task)
    shuffled = rows.sample(frac=1, random_state=seed).assign(sampled=True)
    if isinstance(task, GridTask):
        # Seizures and lesions can be rare, and they are where the marks are.
        turn = shuffled.groupby("label" if "label" in rows else "prediction").cumcount()
        shuffled = shuffled.iloc[np.argsort(turn.to_numpy(), kind="stable")]
    if extremes:
        picked = notable(rows, task).index
        # A notable case that the random draw reaches anyway still belongs to the sample.
        shuffled["sampled"] = (np.arange(len(rows)) < most - len(picked)) | (len(rows) <= most)
        shuffled = pd.concat([shuffled.loc[picked], shuffled.drop(picked)])
    chosen = shuffled.head(most)
    cases = chosen["case"].to_numpy()
    return chosen.assign(
        id=roster.ids[cases],
        patient=roster.patients[cases],
        steps=chosen["hour"] + 1 if "hour" in chosen else roster.lengths[cases],
        reseeded=np.arange(len(chosen)) < RESEEDED_CASES,
    )


def in_groups(chosen: pd.DataFrame, most: int) -> Iterator[pd.DataFrame]:
    """Cases of similar length together, in groups whose memory is bounded."""
    chosen = chosen.sort_values("steps", ascending=False, kind="stable")
    while len(chosen):
        size = min(most, max(1, STEPS_PER_GROUP // int(chosen["steps"].iloc[0])))
        yield chosen.iloc[:size]
        chosen = chosen.iloc[size:]
