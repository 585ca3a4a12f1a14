"""What the patients of each part are like, and what is not known of them."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.names import words
from datamodules.core.schema import Feature
from datamodules.core.task import NO_LABEL, GridTask
from datamodules.io.spelling import positions_among
from wardlight.scoring.participants import Part
from wardlight.scoring.subgroups import USUAL, common_categories

MOST_FEATURES, MOST_CATEGORIES = 60, 6
CELLS_AT_ONCE = 1 << 22

type Row = dict[str, Any]


class Column(NamedTuple):
    """One feature in one part."""

    values: np.ndarray
    """[case] its value, or the mean of its steps; NaN if it has none."""
    steps_missing: float | None = None


class Characteristics:
    """Of `parts`, in the first one's features. Of its series, only those in `series` are named."""

    def __init__(self, parts: dict[str, Part], series: Collection[str]) -> None:
        self.parts, self.first = parts, next(iter(parts.values()))
        layout = self.first.cohort.layout
        static = sorted(layout.static, key=lambda feature: not USUAL & set(words(feature.name)))
        self.features = [*static, *(f for f in layout.series if f.name in series)]
        self.series = {feature.name for feature in layout.series}
        cohorts = {id(part.cohort): part.cohort for part in parts.values()}
        steps = {key: _over_steps(cohort) for key, cohort in cohorts.items()}
        self.columns = {
            name: list(self._columns(part, *steps[id(part.cohort)])) for name, part in parts.items()
        }

    def table(self) -> list[Row]:
        """A row has a `name`, a cell for each part, and the `smd` of training against test."""
        task, rows = self.first.cohort.layout.task, list(self._outcome_rows())
        if task.steps:
            lengths = {k: part.cohort.lengths[part.cases] for k, part in self.parts.items()}
            rows.append(_median_row(task.steps.capitalize(), Feature("", ""), lengths))
        if isinstance(task, GridTask):
            return rows
        for position, feature in enumerate(self.features[:MOST_FEATURES]):
            values = {name: own[position].values for name, own in self.columns.items()}
            rows += self._feature_rows(feature, values)
        return rows

    def missingness(self) -> list[Row]:
        """For each feature and part: the share of `cases` with no value, and that of `steps`."""
        return [
            {"name": feature.label}
            | {
                name: {"cases": np.isnan(own[at].values).mean(), "steps": own[at].steps_missing}
                for name, own in self.columns.items()
            }
            for at, feature in enumerate(self.features)
        ]

    def _columns(self, part: Part, means: np.ndarray, counts: np.ndarray) -> Iterator[Column]:
        """A test file may lack a feature, or list its categories in another order."""
        cohort, cases = part
        static, series = (
            {feature.name: at for at, feature in enumerate(own)}
            for own in (cohort.layout.static, cohort.layout.series)
        )
        has_steps, steps = bool(cohort.layout.task.steps), cohort.lengths[cases].sum()
        for feature in self.features:
            if (at := series.get(feature.name)) is not None:
                missing = 1 - counts[cases, at].sum() / steps if has_steps else None
                yield Column(means[cases, at], missing)
            elif (at := static.get(feature.name)) is not None:
                values = cohort.static[cases, at].astype(float)
                theirs, given = cohort.layout.static[at].categories, ~np.isnan(values)
                if theirs and feature.categories and theirs != feature.categories:
                    codes = positions_among(feature.categories, theirs)
                    values[given] = codes[values[given].astype(np.int64)]
                yield Column(values)
            else:
                is_stepwise = has_steps and feature.name in self.series
                yield Column(np.full(len(cases), np.nan), 1.0 if is_stepwise else None)

    def _outcome_rows(self) -> Iterator[Row]:
        task, parts = self.first.cohort.layout.task, self.parts
        if task.target_type != "number":
            named = list(enumerate(task.classes))
            for code, name in named[len(named) == 2 :]:
                members = {key: 1.0 * (part.outcomes == code) for key, part in parts.items()}
                yield _share_row(f"{task.outcome}: {task.say(name)}", members)
        if task.target_type != "classes":
            name = task.outcome if task.target_type == "number" else "Follow-up"
            numbers = {key: _first_numbers(part) for key, part in parts.items()}
            yield _median_row(name, Feature("", "", task.unit), numbers)

    def _feature_rows(self, feature: Feature, values: dict[str, np.ndarray]) -> Iterator[Row]:
        pooled = np.concatenate(list(values.values()))
        distinct = np.unique(pooled[~np.isnan(pooled)])
        if feature.name in self.series:
            # Something like ventilation is charted only when it is given.
            if len(distinct) == 1 and feature.categories is None:
                members = {name: 1.0 * ~np.isnan(own) for name, own in values.items()}
                yield _share_row(f"{feature.label}: ever recorded", members)
            elif feature.categories is None:
                yield _median_row(f"{feature.label} (mean of each case)", feature, values)
            return
        if feature.categories is not None:
            shown = common_categories(feature, next(iter(values.values())), self.first.patients)
            shown = shown[: 1 if len(feature.categories) == 2 else MOST_CATEGORIES]
        elif len(distinct) == 2:
            shown = [distinct[1]]
        else:
            yield _median_row(feature.label, feature, values)
            return
        for value in shown:
            members = {k: np.where(np.isnan(v), np.nan, v == value) for k, v in values.items()}
            yield _share_row(f"{feature.label}: {feature.show(value)}", members)


def _over_steps(cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    """[case, series feature] the mean of its values, and their number."""
    if isinstance(cohort.layout.task, GridTask):
        # A channel is there for a whole window, or not at all.
        first = cohort.series[cohort.offsets[:-1]].astype(np.float32)
        return first, ~np.isnan(first)
    sums, counts = np.zeros((2, len(cohort), cohort.series.shape[1]))
    chunks = np.array_split(np.arange(len(cohort)), 1 + cohort.series.size // CELLS_AT_ONCE)
    for cases in (own for own in chunks if len(own) and cohort.series.size):
        starts = cohort.offsets[cases] - cohort.offsets[cases[0]]
        block = cohort.series[cohort.offsets[cases[0]] : cohort.offsets[cases[-1] + 1]]
        given = ~np.isnan(block)
        sums[cases] = np.add.reduceat(np.where(given, block, 0), starts, dtype=float)
        counts[cases] = np.add.reduceat(given, starts, dtype=np.int64)
    return np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0), counts


def _first_numbers(part: Part) -> np.ndarray:
    """[case] the number or the follow-up time, at its first prediction."""
    cohort = part.cohort
    assert cohort.labels is not None and cohort.values is not None
    starts = cohort.layout.task.label_offsets(cohort.offsets)[part.cases]
    labelled = np.flatnonzero(cohort.labels != NO_LABEL)
    return np.asarray(cohort.values[labelled[labelled.searchsorted(starts)]], float)


def _median_row(name: str, feature: Feature, values: dict[str, np.ndarray]) -> Row:
    known = {part: pd.Series(own, dtype=float).dropna() for part, own in values.items()}
    cells = {
        part: "{} ({} to {})".format(
            *(feature.show(q, unit=False) for q in np.quantile(own, [0.5, 0.25, 0.75]))
        )
        if len(own)
        else "–"
        for part, own in known.items()
    }
    return {"name": name + f", {feature.unit}" * bool(feature.unit)} | cells | _difference(known)


def _share_row(name: str, members: dict[str, np.ndarray]) -> Row:
    known = {part: pd.Series(own).dropna() for part, own in members.items()}
    cells = {
        part: f"{own.sum():,.0f} ({own.mean():.1%})" if len(own) else "–"
        for part, own in known.items()
    }
    return {"name": name} | cells | _difference(known)


def _difference(known: dict[str, pd.Series]) -> Row:
    """The standardised mean difference: test less training, in pooled standard deviations."""
    if "training" not in known or "test" not in known:
        return {}
    trained, tested = known["training"], known["test"]
    spread = np.sqrt((trained.var(ddof=0) + tested.var(ddof=0)) / 2)
    return {"smd": (tested.mean() - trained.mean()) / spread if spread > 0 else None}
