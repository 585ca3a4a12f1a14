"""Each side's scores, and its differences from the first, on the same resamples of patients."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from datamodules.core.task import Task
from wardlight.comparison.cases import GROUP
from wardlight.comparison.sides import Lineup, Side
from wardlight.scoring import subgroups
from wardlight.scoring.scores import FEWEST_SCORED, RESAMPLES, scorers, with_intervals
from zoo.core.model import outcome_of
from zoo.outcomes.class_scores import against_the_rest
from zoo.outcomes.resampling import Scorer, Units

COLUMNS = (
    "run", "metric", "value", "low", "high", "difference", "difference_low", "difference_high",
    "seeds", "seed_sd",
)  # fmt: skip


def headline(lineup: Lineup) -> str:
    """The score that every side has. A ranking has no error in a number's own unit."""
    is_ranked = lineup.task.target_type == "number" and any(s.only_ranks for s in lineup.sides)
    return "auroc" if is_ranked else outcome_of(lineup.task).headline


def compared(lineup: Lineup, resamples: int = RESAMPLES) -> pd.DataFrame:
    task, cases = lineup.task, lineup.cases
    patients = cases.get("patient", cases.index.to_series())
    rows = task.scored_rows(next(side for side in lineup.sides if side.runs).tables[0])
    support = outcome_of(task).support(rows, rows["id"].map(patients)) * ("patient" in cases)

    def resampled(side: Side) -> Iterator[pd.DataFrame]:
        for table in side.tables:
            # Patients are numbered as they appear, which is the same in every table.
            units = Units(table["id"].map(patients))
            found = scorers(
                table, task if side.runs else task.of_kind(Task), units, cases.get("event_time")
            )
            if task.target_type == "number" and headline(lineup) == "auroc":
                found.append(_above_median(task.scored_rows(table), task, units))
            yield units.resample(found, resamples).filter(regex=side.scores or ".")

    return differences({side.name: list(resampled(side)) for side in lineup.sides}, support)


def differences(sides: dict[str, Sequence[pd.DataFrame]], support: int) -> pd.DataFrame:
    """From each side's [the sample and then each resample, score], one table for each seed."""
    rows, first = [], None
    for name, seeds in sides.items():
        mean = sum(seeds[1:], seeds[0]) / len(seeds)
        first = mean if first is None else first
        gaps = with_intervals(mean - first, support) if mean is not first else {}
        spread = pd.DataFrame([own.iloc[0] for own in seeds]).std()
        for metric, found in with_intervals(mean, support).items():
            gap = gaps.get(metric, {})
            rows.append(
                [name, metric, *found.values()]
                + [gap.get(key, np.nan) for key in found]
                + [len(seeds), spread[metric]]
            )
    return pd.DataFrame(rows, columns=COLUMNS)


def _above_median(rows: pd.DataFrame, task: Task, units: Units) -> Scorer:
    """How well estimates of a number rank the cases that lie above the training median."""
    is_above = rows["label"] > np.median(task.distribution.knots)
    ranked = pd.DataFrame({"label": is_above.astype("str"), "prediction": ""})
    measure = against_the_rest(
        ranked.assign(p_True=rows["prediction"].rank(pct=True)), "True", units
    )
    return lambda weights: {"auroc": measure(weights)["auroc"]}


def by_subgroup(lineup: Lineup) -> pd.DataFrame:
    """The headline score, in the groups that a run's own report would score."""
    task, cases, found = lineup.task, lineup.cases, list[dict[str, Any]]()
    scored = [[task.scored_rows(table) for table in side.tables] for side in lineup.sides]
    for column in cases.filter(regex=f"^{GROUP}"):
        largest = cases[column].value_counts().index[: subgroups.MOST_GROUPS]
        for group, members in cases.groupby(column, observed=True):
            sides = [
                replace(side, tables=[rows[rows["id"].isin(members.index)] for rows in tables])
                for side, tables in zip(lineup.sides, scored, strict=True)
            ]
            rows = sides[0].tables[0]
            owners = rows["id"].map(cases["patient"])
            if (
                group in largest
                and owners.nunique() >= subgroups.FEWEST_PATIENTS
                and outcome_of(task).support(rows, owners) >= FEWEST_SCORED
            ):
                table = compared(Lineup(sides, task.of_kind(Task), cases, []))
                place = {"feature": column.removeprefix(GROUP), "group": str(group)}
                found += [
                    place | {"patients": owners.nunique()} | row
                    for row in table[table["metric"] == headline(lineup)].to_dict("records")
                ]
    return pd.DataFrame(found, columns=["feature", "group", "patients", *COLUMNS])
