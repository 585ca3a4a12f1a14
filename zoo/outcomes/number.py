"""A number, with a 90% interval by split conformal prediction (Lei et al. 2018)."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from datamodules.core.task import Task
from zoo.outcomes.base import HeldOut, Outcome, minimise

if TYPE_CHECKING:
    from zoo.outcomes.resampling import Scorer, Units

COVERAGE = 0.9
HUBER = 0.5
"""Standard deviations. Larger errors count by their size, as clinical numbers have long tails."""


class Number(Outcome):
    """A model's score is in standard deviations, and its logit in the number's own unit."""

    headline = "r2"
    margin: Tensor
    """Half the width of the interval."""

    def __init__(self, task: Task) -> None:
        super().__init__(task, 1)
        self.own, self.names = task.distribution, (task.outcome,)
        self.scale = self.link_scale = task.unit or f"units of {task.outcome}"
        self.middle = float(np.median(self.own.knots or self.own.mean))
        self.decisions = f"at most {self.show(self.middle)}", f"over {self.show(self.middle)}"
        self.slope.fill_(self.own.spread)
        self.offset.fill_(self.own.mean)
        self.register_buffer("margin", torch.tensor(torch.nan))

    def forward(self, scores: Tensor) -> Tensor:
        return super().forward(scores.float())

    def estimates(self, logits: Tensor) -> Tensor:
        return logits

    def decide(self, estimates: Tensor) -> Tensor:
        return (estimates[..., 0] > self.middle).long()

    def losses(
        self, logits: Tensor, labels: Tensor, values: Tensor, smoothing: float = 0
    ) -> Tensor:
        errors = (logits[:, 0] - values) / self.own.spread
        return nn.functional.smooth_l1_loss(
            errors, 0 * errors.detach(), reduction="none", beta=HUBER
        )

    def targets(self, labels: np.ndarray, values: np.ndarray) -> np.ndarray:
        return (values - self.own.mean) / self.own.spread

    def boosted(self, targets: np.ndarray) -> tuple[dict[str, Any], np.ndarray, np.ndarray | None]:
        return {"objective": "huber", "alpha": HUBER}, targets, None

    def calibrate(self, held: HeldOut) -> Tensor:
        centred, spread = held.logits.double() - self.own.mean, self.own.spread

        def logits(fitted: Tensor) -> Tensor:
            return centred * fitted[0].exp() + self.own.mean + spread * fitted[1]

        fitted = minimise(
            lambda p: self.losses(logits(p), held.labels, held.values).mean(), 2, len(centred)
        )
        slope = fitted[0].exp()
        self._rescale(slope, self.own.mean * (1 - slope) + spread * fitted[1])
        return logits(fitted).float()

    def validate(self, held: HeldOut) -> dict[str, float]:
        errors = (held.logits[:, 0] - held.values).abs().sort().values
        rank = min(int(np.ceil((len(errors) + 1) * COVERAGE)), len(errors))
        self.margin.fill_(errors[rank - 1])
        found = self.scores(pd.DataFrame(self.columns(held.logits, held.labels, held.values)))
        return {name: found[name] for name in ("r2", "mae", "rmse")}

    def columns(self, logits: Tensor, labels: Tensor | None, values: Tensor) -> dict[str, Any]:
        said, margin = logits[:, 0].numpy(), float(self.margin)
        # The interval of a quantity that was never negative in training stops at zero.
        least = np.minimum(said, 0) if self.own.knots and self.own.knots[0] >= 0 else -np.inf
        found = {"prediction": said, "low": np.maximum(said - margin, least), "high": said + margin}
        return found if labels is None else {"label": values.numpy()} | found

    def ranking(self, table: pd.DataFrame) -> pd.Series:
        return table["prediction"]

    def notable(self, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
        ranked = rows.sort_values("prediction", ascending=False, kind="stable")
        found = {"Highest estimate": ranked[:2], "Lowest estimate": ranked[2:][-1:]}
        if "label" in rows:
            rest = ranked[2:-1].assign(error=lambda own: own["prediction"] - own["label"])
            found["Estimated too low"] = rest[rest["error"] < 0].nsmallest(2, "error")
            found["Estimated too high"] = rest[rest["error"] > 0].nlargest(1, "error")
        return found

    def scorer(self, rows: pd.DataFrame, units: Units) -> Scorer:
        truth, said = rows["label"].astype(float), rows["prediction"].astype(float)
        errors, centred = said - truth, truth - truth.mean()
        inside, widths = truth.between(rows["low"], rows["high"]), rows["high"] - rows["low"]
        totals = units.totals(rows, 1, errors.abs(), errors**2, centred, centred**2, inside, widths)

        def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
            sums = totals @ weights
            size, squared, mean, square, covered, width = sums[1:] / sums[0]
            found = {"mae": size, "rmse": squared**0.5, "r2": 1 - squared / (square - mean**2)}
            return found | {"coverage": covered, "interval_width": width}

        return measure

    def grouped(self, table: pd.DataFrame) -> pd.DataFrame:
        names, numbers = np.array(self.decisions), table.filter(["label", "prediction"])
        return table.assign(**{k: names[(v > self.middle) * 1] for k, v in numbers.items()})

    @property
    def estimand(self) -> str:
        return self.task.outcome + f", in {self.task.unit}" * bool(self.task.unit)

    def show(self, estimate: float) -> str:
        number = f"{estimate:,.0f}" if abs(estimate) >= 100 else f"{estimate:.3g}"
        return f"{number} {self.task.unit}".strip()

    def estimated(self, row: Mapping[str, Any]) -> tuple[str, str]:
        value, low, high = (self.show(row[key]) for key in ("prediction", "low", "high"))
        return self.task.outcome, f"{value} (90% interval {low} to {high})"

    def happened(self, row: Mapping[str, Any]) -> str:
        return self.show(row["label"])

    def overall(self, strata: Mapping[str, int], values: np.ndarray | None) -> str:
        assert values is not None
        quartiles = map(self.show, np.quantile(values, [0.5, 0.25, 0.75]))
        return "median {}, quartiles {} to {}".format(*quartiles)

    def subject(self, name: str) -> str:
        return self.task.outcome
