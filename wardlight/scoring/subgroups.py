"""Who the patients are, and how well the model does for each group of them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError, suggest
from datamodules.core.names import fold_name, words
from datamodules.core.patients import patients_by_id
from datamodules.core.personal import without_rare_text
from datamodules.core.schema import Feature
from datamodules.core.task import Task
from wardlight.scoring.scores import FEWEST_SCORED, score
from zoo.core.model import outcome_of

AGE_CUTS = (45, 65, 80)
USUAL = {"age", "sex", "gender"}
FEWEST_PATIENTS = 10
RESAMPLES = 200
MOST_GROUPS, MOST_DESCRIBED = 8, 14


def check(cohort: Cohort, names: Sequence[str]) -> None:
    known = [feature.name for feature in (*cohort.layout.static, *cohort.groups)]
    for name in set(map(fold_name, names)) - set(known):
        raise InputError(f"data.subgroups: there is no input '{name}'. {suggest(name, known)}")


def groupings(cohort: Cohort, names: Sequence[str]) -> Iterator[tuple[Feature, pd.Series]]:
    """Each named static feature, or by default age and sex, with each case's group."""
    wanted = set(map(fold_name, names))
    columns = [*cohort.static.T, *(() if cohort.group_values is None else cohort.group_values.T)]
    for feature, column in zip((*cohort.layout.static, *cohort.groups), columns, strict=True):
        own, values = set(words(feature.name)), pd.Series(column, cohort.ids)
        if feature.name in wanted or (not wanted and own & USUAL and len(own) <= 2):
            if feature.categories is not None or values.nunique() <= 2:
                yield feature, values.astype("category").cat.rename_categories(feature.show)
                continue
            is_years = "age" in own and 30 < values.median() < 110
            cuts = AGE_CUTS if is_years else values.quantile([1 / 3, 2 / 3], "lower").unique()
            shown = [feature.show(cut, unit=False) for cut in cuts]
            between = [f"{low} to under {high}" for low, high in pairwise(shown)]
            labels = [f"under {shown[0]}", *between, f"{shown[-1]} and over"]
            yield feature, pd.cut(values, [-np.inf, *cuts, np.inf], right=False, labels=labels)


def scores(
    table: pd.DataFrame, task: Task, cohort: Cohort, names: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """feature -> group -> its size and scores, for the groups that are large enough to show."""
    rows, patients = task.scored_rows(table), patients_by_id(cohort)
    plain = task.of_kind(Task)
    found: dict[str, dict[str, Any]] = {}
    for feature, groups in groupings(cohort, names):
        largest = groups.value_counts().index[:MOST_GROUPS]
        for group, own in rows.groupby(groups[rows["id"]].array, observed=True):
            count = patients[own["id"].unique()].nunique()
            if count >= FEWEST_PATIENTS and group in largest:
                measured = score(own, plain, patients, None, RESAMPLES)
                events = patients[
                    own["id"][own["label"].isin([task.classes[-1], 1])].unique()
                ].nunique()
                if outcome_of(plain).support(own, own["id"].map(patients)) < FEWEST_SCORED:
                    measured = dict.fromkeys(
                        measured, dict.fromkeys(("value", "low", "high"), np.nan)
                    )
                sizes = {"patients": count, "events": events}
                found.setdefault(feature.label, {})[str(group)] = sizes | measured
    return found


def common_categories(feature: Feature, column: np.ndarray, patients: np.ndarray) -> list[float]:
    """The commonest first. One that few patients have could be a name, and is never shown."""
    sharing = pd.Series(patients).groupby(column).nunique()
    sharing = sharing[sharing >= FEWEST_PATIENTS].sort_values(ascending=False, kind="stable")
    allowed = set(without_rare_text(feature, column, patients))
    return [code for code in sharing.index if feature.show(code) in allowed]


def characteristics(cohort: Cohort) -> dict[str, list[str]]:
    """The cohort's "table 1": a cell for each class, with a median and quartiles, or a share."""
    outcomes, task = cohort.outcomes(), cohort.layout.task
    pairs = list(zip(cohort.layout.static, cohort.static.T, strict=True))
    pairs.sort(key=lambda pair: not USUAL & set(words(pair[0].name)))
    if task.steps:
        pairs.insert(0, (Feature("", task.steps.capitalize()), cohort.lengths))
    rows = {}
    for feature, column in pairs[:MOST_DESCRIBED]:
        values = pd.Series(column, dtype=float).dropna()
        by_class = [values[outcomes[values.index] == code] for code in range(len(task.classes))]
        if feature.categories is not None or values.nunique() == 2:
            counted = 1.0 if feature.yes_no else next(iter(values.mode()), np.nan)
            if feature.categories is not None:
                common = common_categories(feature, column, patients_by_id(cohort).to_numpy())
                if counted not in common:
                    continue
            cells = [f"{(own == counted).mean():.0%}" if len(own) else "–" for own in by_class]
            rows[f"{feature.label}: {feature.show(counted)}"] = cells
        elif len(values):
            spans = (own.quantile([0.5, 0.25, 0.75]) for own in by_class)
            cells = ["{} ({} to {})".format(*(feature.show(q, False) for q in s)) for s in spans]
            rows[feature.label + f", {feature.unit}" * bool(feature.unit)] = cells
    return rows
