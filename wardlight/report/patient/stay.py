"""One ICU stay as its page needs it: the readings, the estimates, and what counted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from datamodules.core.schema import Feature
from datamodules.core.task import Task
from wardlight.report.patient.ranges import NORMAL
from zoo.core.model import Model

OTHER = "other"
COUNTS_FROM = 0.3
"""A reading counted if its attribution is this share of the largest among its variable's."""


@dataclass
class Stay:
    model: Model
    task: Task
    """With the organs that the data can assess."""
    readings: pd.DataFrame
    """[hour, variable]"""
    course: pd.DataFrame
    """Its rows of the prediction table, by hour."""
    hour: int
    """The one that is explained."""
    factors: pd.DataFrame
    cells: pd.DataFrame
    """Of the first method, about the values. Either may be empty."""

    @cached_property
    def features(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.model.schema.series}

    @cached_property
    def estimates(self) -> pd.Series:
        return self.model.outcome.ranking(self.course)

    @cached_property
    def organs(self) -> dict[str, str]:
        return {c.name: c.label for c in self.task.concepts if c.assessable} | {
            OTHER: "Other findings"
        }

    @cached_property
    def contributions(self) -> pd.DataFrame:
        """[hour, organ] of a concept model, and else empty."""
        columns = {f"contribution_{name}": name for name in self.organs}
        return self.course.filter(list(columns)).rename(columns=columns)

    @cached_property
    def effects(self) -> pd.Series:
        """Of each measured variable. With no attributions, how unusual its latest value is."""
        known = self.readings.loc[: self.hour].dropna(axis=1, how="all")
        if len(self.factors):
            return self.factors.groupby("feature")["attribution"].sum().filter(list(known))
        latest = known.ffill().iloc[-1]
        return pd.Series(
            {k: abs(self.rank(str(k), v) - 0.5) for k, v in latest.items()}, dtype=float
        )

    def rank(self, name: str, value: float) -> float:
        return float(np.interp(value, self.features[name].knots, self.features[name].ranks))

    def organ_of(self, name: str) -> str:
        organ = self.features[name].organ
        return organ if organ is not None and organ in self.organs else OTHER

    @cached_property
    def leading(self) -> str | None:
        """The organ that raises the estimate most: by the model's own account, if it gives one."""
        by_organ = self.effects.groupby(self.organ_of).sum()
        if len(self.contributions.columns):
            by_organ = self.contributions.loc[self.hour]
        by_organ = by_organ.drop(OTHER, errors="ignore")
        return str(by_organ.idxmax()) if len(by_organ) and by_organ.max() > 0 else None

    def findings(self, organ: str | None) -> list[str]:
        """Its variables that raise the estimate, the largest first."""
        raising = self.effects[self.effects > 0].sort_values(ascending=False)
        return [name for name in raising.index if self.organ_of(name) == organ]

    def counted(self, name: str) -> pd.Series:
        """hour -> attribution, of the readings that the variable's effect mostly rests on."""
        own = self.cells[self.cells["feature"] == name].set_index("step")["attribution"]
        if len(own):
            towards = own * np.sign(self.effects[name])
            return own[towards >= max(COUNTS_FROM * towards.max(), 1e-12)]
        # A method that scores whole variables quotes one reading of each.
        quoted = self.factors[self.factors["feature"] == name]
        hours = self.readings[name].loc[: self.hour]
        hours = hours.index[hours.isin(quoted["value"].astype(hours.dtype))][-1:]
        return pd.Series(quoted["attribution"].sum(), hours, dtype=float)

    def telling(self, name: str) -> int:
        """The hour of the reading to quote."""
        if len(counted := self.counted(name)):
            # An early, bad reading can lower an estimate by showing a recovery. The late one tells.
            return int(counted.idxmax() if self.effects[name] > 0 else counted.index.max())
        return int(self.readings[name].loc[: self.hour].last_valid_index())

    def is_abnormal(self, name: str, value: float) -> bool:
        low, high = NORMAL.get(name, (-np.inf, np.inf))
        return not low <= round(float(value), 3) <= high
