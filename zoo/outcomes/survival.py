"""The time to an event, with censoring, under proportional hazards.

    P(event by t) = 1 - exp(-H(t) * exp(logit))

Networks, boosting and the single tree are trained on the full likelihood, with H fixed at the
training cases' own cumulative hazard (LeBlanc and Crowley 1992). That loss is a sum over cases, so
it suits any batch. Forests and other regressors are fitted to the log-rank scores, event - H(time).
Calibration then fits the logit's slope by Cox's partial likelihood, and H by Breslow's estimate.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from datamodules.core.survival import cumulative_hazard
from datamodules.core.task import Task
from zoo.outcomes.base import HeldOut, Outcome, minimise

if TYPE_CHECKING:
    from zoo.outcomes.resampling import Scorer, Units

LEAST_EXPOSURE = 1e-3
"""A case that ends before the first event has had none, and would have an infinite rate."""


class Survival(Outcome):
    """The estimate that is explained is the risk by the middle one of the reported times."""

    headline = "c_index"
    scale, link_scale = "probability", "log hazard"
    decisions = ("lower risk", "higher risk")
    baseline: Tensor
    """[time] H."""
    knots: Tensor
    hazards: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task, 1)
        own, self.names = task.distribution, (task.outcome,)
        self.times, self.main = own.times, len(own.times) // 2
        self.register_buffer("knots", torch.tensor(own.knots), persistent=False)
        self.register_buffer("hazards", torch.tensor(own.hazards), persistent=False)
        self.register_buffer("baseline", self._exposure(torch.tensor(own.times)))

    def _exposure(self, times: Tensor) -> Tensor:
        if not len(self.knots):
            return times
        knots, hazards = self.knots.to(times), self.hazards.to(times)
        after = torch.searchsorted(knots, times.contiguous()).clamp(1, len(knots) - 1)
        share = (times - knots[after - 1]) / (knots[after] - knots[after - 1]).clamp(min=1e-12)
        return hazards[after - 1].lerp(hazards[after], share.clamp(0, 1)).clamp(min=LEAST_EXPOSURE)

    def _risks(self, logits: Tensor) -> Tensor:
        return -torch.expm1(-self.baseline.to(logits.device) * logits.float().clamp(max=30).exp())

    def estimates(self, logits: Tensor) -> Tensor:
        return self._risks(logits)[..., [self.main]]

    def decide(self, estimates: Tensor) -> Tensor:
        usual = self.estimates(estimates.new_zeros(1))
        return (estimates > usual)[..., 0].long()

    def losses(
        self, logits: Tensor, labels: Tensor, values: Tensor, smoothing: float = 0
    ) -> Tensor:
        ratios = logits[:, 0].float().clamp(max=30)
        return self._exposure(values) * ratios.exp() - (labels == 1) * ratios

    def targets(self, labels: np.ndarray, values: np.ndarray) -> np.ndarray:
        """[row, (event, time)]"""
        return np.column_stack([labels, values])

    def plain(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, 0] - self._exposure(torch.from_numpy(targets[:, 1])).numpy()

    def boosted(self, targets: np.ndarray) -> tuple[dict[str, Any], np.ndarray, np.ndarray | None]:
        exposure = self._exposure(torch.from_numpy(targets[:, 1])).numpy()
        return {"objective": "poisson"}, targets[:, 0] / exposure, exposure

    def calibrate(self, held: HeldOut) -> Tensor:
        scores, events = held.logits[:, 0].double(), held.labels == 1
        centre = scores.mean()
        fitted = minimise(
            lambda p: partial_loss((scores - centre) * p.exp(), events, held.values), 1, len(scores)
        )
        self._rescale(slope := fitted[0].exp(), -centre * slope)
        return ((scores - centre) * slope).float()[:, None]

    def validate(self, held: HeldOut) -> dict[str, float]:
        times, events, ratios = (
            held.values.numpy(),
            held.labels.numpy() == 1,
            held.logits[:, 0].exp(),
        )
        found = cumulative_hazard(times, events, np.array(self.times), ratios.double().numpy())
        # By a time before any validation event, the training cases' hazard is all there is.
        self.baseline.copy_(torch.tensor(found).where(torch.tensor(found) > 0, self.baseline.cpu()))
        scores = self.scores(pd.DataFrame(self.columns(held.logits, held.labels, held.values)))
        return {name: scores[name] for name in ("c_index", "integrated_brier")}

    def columns(self, logits: Tensor, labels: Tensor | None, values: Tensor) -> dict[str, Any]:
        known = {} if labels is None else {"time": values.numpy(), "label": labels.numpy()}
        risks = zip(self.times, self._risks(logits).T.numpy(), strict=True)
        by_time = {f"p_by_{np.format_float_positional(t, trim='-')}": p for t, p in risks}
        return known | {"risk": logits[:, 0].numpy()} | by_time

    def ranking(self, table: pd.DataFrame) -> pd.Series:
        return table.filter(like="p_by_").iloc[:, self.main]

    def notable(self, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
        ranked = rows.sort_values("risk", ascending=False, kind="stable")
        found = {"Highest risk": ranked[:3]}
        if "label" in rows:
            rest, time = ranked[3:], self.times[self.main]
            found["Missed"] = rest[(rest["label"] == 1) & (rest["time"] <= time)][::-1][:2]
            found["False alarm"] = rest[(rest["risk"] > 0) & (rest["time"] > time)][:1]
        return found

    def scorer(self, rows: pd.DataFrame, units: Units) -> Scorer:
        from zoo.outcomes.survival_scores import scorer

        return scorer(rows, units)

    def support(self, rows: pd.DataFrame, patients: pd.Series) -> int:
        return int(patients[rows["label"] == 1].nunique())

    def grouped(self, table: pd.DataFrame) -> pd.DataFrame:
        groups = np.array(self.decisions)[(table["risk"] > 0) * 1]
        return table.assign(**dict.fromkeys({"prediction"} | {"label"} & set(table), groups))

    def span(self, time: float) -> str:
        """A time in words."""
        return f"{time:g} {self.task.unit}" if self.task.unit else f"time {time:g}"

    @property
    def estimand(self) -> str:
        return f"the risk of {self.task.outcome} over time"

    def estimated(self, row: Mapping[str, Any]) -> tuple[str, str]:
        risk = [value for name, value in row.items() if name.startswith("p_by_")][self.main]
        return f"risk of {self.task.outcome} by {self.span(self.times[self.main])}", self.show(risk)

    def happened(self, row: Mapping[str, Any]) -> str:
        when = self.span(float(f"{row['time']:.4g}"))
        return (
            f"the event, at {when}" if row["label"] else f"no event by {when}, when follow-up ended"
        )

    def overall(self, strata: Mapping[str, int], values: np.ndarray | None) -> str:
        censored, events = strata.values()
        return f"{events:,} events, {censored:,} censored"

    def subject(self, name: str) -> str:
        return f"risk by {self.span(self.times[self.main])}"


def partial_loss(ratios: Tensor, events: Tensor, times: Tensor) -> Tensor:
    """Cox's negative log partial likelihood for each case, with Efron's rule for tied events."""
    _, place = times.unique(return_inverse=True)
    hazards = (ratios - (top := ratios.max().detach())).exp()
    leaving, dying = (
        hazards.new_zeros(int(place.max()) + 1).index_add(0, place, own)
        for own in (hazards, hazards * events)
    )
    at = place[events].sort().values
    turn = (torch.arange(len(at)) - torch.searchsorted(at, at)).to(hazards) / at.bincount()[at]
    exposed = leaving.flip(0).cumsum(0).flip(0)[at] - turn * dying[at]
    return ((exposed.log() + top).sum() - ratios[events].sum()) / len(ratios)
