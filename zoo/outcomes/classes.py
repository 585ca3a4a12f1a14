"""Two or more classes. Of two, the last is the event, and the one score is its log-odds."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from datamodules.core.task import NO_LABEL, Task
from zoo.outcomes.base import HeldOut, Outcome, minimise

if TYPE_CHECKING:
    from zoo.outcomes.resampling import Scorer, Units

SMALLEST_VOTE = 1e-3


class Classes(Outcome):
    """Calibrated by Platt scaling: a positive slope, and an offset for each score."""

    headline = "auroc"
    scale, vote_scale = "probability", "vote share"
    threshold: Tensor
    """The probability of the event from which it is the predicted class."""

    def __init__(self, task: Task) -> None:
        self.is_binary = len(task.classes) == 2
        super().__init__(task, 1 if self.is_binary else len(task.classes))
        self.link_scale = "log-odds" if self.is_binary else "class score"
        self.names, self.decisions = task.classes, tuple(map(task.say, task.classes))
        self.register_buffer("threshold", torch.tensor(0.5))

    @property
    def operating_point(self) -> float | None:
        return float(self.threshold) if self.is_binary else None

    def forward(self, scores: Tensor) -> Tensor:
        return as_logits(super().forward(scores))

    def from_votes(self, votes: Tensor) -> Tensor:
        # Smoothing, unlike clipping, keeps the order of very small votes.
        share = votes * (1 - 2 * SMALLEST_VOTE) + SMALLEST_VOTE
        return share.logit() if self.is_binary else share.log()

    def estimates(self, logits: Tensor) -> Tensor:
        return logits.float().softmax(-1)

    def explained(self, logits: Tensor) -> Tensor:
        """Of two classes the event, and of more the predicted one."""
        return logits.argmax(-1).clamp(min=self.is_binary)

    def link(self, logits: Tensor) -> Tensor:
        """Each class's log-odds against the rest."""
        itself = torch.eye(logits.shape[-1], dtype=torch.bool, device=logits.device)
        return logits - logits[..., None, :].masked_fill(itself, -torch.inf).logsumexp(-1)

    leanings = link

    def decide(self, probabilities: Tensor) -> Tensor:
        if self.is_binary:
            return (probabilities[..., 1] >= self.threshold.to(probabilities)).long()
        return probabilities.argmax(-1)

    def losses(
        self, logits: Tensor, labels: Tensor, values: Tensor, smoothing: float = 0
    ) -> Tensor:
        return nn.functional.cross_entropy(
            logits, labels, ignore_index=NO_LABEL, reduction="none", label_smoothing=smoothing
        )

    def calibrate(self, held: HeldOut) -> Tensor:
        scores = held.logits[:, -self.width :].double()

        def logits(fitted: Tensor) -> Tensor:
            return as_logits(scores * fitted[0].exp() + fitted[1:])

        fitted = least_log_loss(logits, held.labels, 1 + self.width)
        self._rescale(fitted[0].exp(), fitted[1:])
        return logits(fitted).float()

    def validate(self, held: HeldOut) -> dict[str, float]:
        probabilities, labels = self.estimates(held.logits), held.labels
        if self.is_binary:
            # Calibrated risks stand in for the labels, whose noise would move the threshold about.
            risks = probabilities[:, 1]
            self.threshold.fill_(self.task.threshold or best_threshold(risks, risks))
        return {
            "auroc": auroc(probabilities, labels),
            "accuracy": float((self.decide(probabilities) == labels).float().mean()),
            "log_loss": float(self.losses(held.logits, labels, held.values).mean()),
        }

    def columns(self, logits: Tensor, labels: Tensor | None, values: Tensor) -> dict[str, Any]:
        names, probabilities = pd.Index(self.task.classes), self.estimates(logits)
        codes = {"label": labels, "prediction": self.decide(probabilities)}
        named = {k: pd.Categorical.from_codes(v, names) for k, v in codes.items() if v is not None}
        return named | dict(zip("p_" + names, probabilities.T.numpy(), strict=True))

    def ranking(self, table: pd.DataFrame) -> pd.Series:
        return table[[f"p_{name}" for name in self.task.classes[self.is_binary :]]].max(axis=1)

    def notable(self, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
        ranked = rows.iloc[np.argsort(-self.ranking(rows).to_numpy(), kind="stable")]
        top = (ranked if self.is_binary else ranked.drop_duplicates("prediction")).head(3)
        wrong = ranked.drop(top.index).query("label != prediction") if "label" in rows else top[:0]
        if not self.is_binary:
            return {"Confident": top, "Confident mistake": wrong.head(3)}
        flagged = wrong["prediction"] == self.task.classes[1]
        missed, alarms = wrong[~flagged].iloc[::-1], wrong[flagged]
        return {"Highest risk": top, "Missed": missed.head(2), "False alarm": alarms.head(1)}

    def scorer(self, rows: pd.DataFrame, units: Units) -> Scorer:
        from zoo.outcomes import class_scores

        if self.is_binary:
            return class_scores.against_the_rest(rows, self.task.classes[1], units)
        return class_scores.multiclass(rows, self.task.classes, units)

    def support(self, rows: pd.DataFrame, patients: pd.Series) -> int:
        counts = patients.groupby(rows["label"]).nunique().nlargest(2)
        return int(counts.min()) if len(counts) == 2 else 0

    def grouped(self, table: pd.DataFrame) -> pd.DataFrame:
        return table

    @property
    def estimand(self) -> str:
        about = self.task.estimates or self.task.outcome
        return f"the {'risk' if self.is_binary else 'class'} of {about}"

    def estimated(self, row: Mapping[str, Any]) -> tuple[str, str]:
        name = self.task.classes[1] if self.is_binary else row["prediction"]
        what = f"probability of {name}"
        if self.is_binary:
            what = f"risk of {self.task.estimates or self.task.outcome}"
            what += f" = {name}" * (name != "1" and name not in what)
        return what, self.show(row[f"p_{name}"])

    def happened(self, row: Mapping[str, Any]) -> str:
        return self.task.say(row["label"])

    def overall(self, strata: Mapping[str, int], values: np.ndarray | None) -> str:
        return ", ".join(f"{count:,} “{self.task.say(name)}”" for name, count in strata.items())

    def subject(self, name: str) -> str:
        return "risk" if self.is_binary else f"probability of {name}"


def as_logits(scores: Tensor) -> Tensor:
    return nn.functional.pad(scores, (1, 0)) if scores.shape[-1] == 1 else scores


def least_log_loss(logits: Callable[[Tensor], Tensor], labels: Tensor, parameters: int) -> Tensor:
    return minimise(
        lambda p: nn.functional.cross_entropy(logits(p), labels), parameters, len(labels)
    )


def auroc(probabilities: Tensor, labels: Tensor) -> float:
    """Of the event, or the mean over classes of each against the rest."""
    from torchmetrics.functional.classification import binary_auroc

    classes = [1] if probabilities.shape[1] == 2 else labels.unique().tolist()
    return float(np.mean([binary_auroc(probabilities[:, c], labels == c) for c in classes]))


def best_threshold(risks: Tensor, labels: Tensor) -> float:
    """Midway between the last risk that the best F1 flags and the next lower one."""
    ranked, order = risks.sort(descending=True)
    f1 = 2 * labels[order].cumsum(0) / (labels.sum() + torch.arange(1, len(ranked) + 1))
    following = torch.cat([ranked[1:], ranked.new_zeros(1)])
    best = f1.masked_fill(following == ranked, -1).argmax()
    return float(ranked[best] + following[best]) / 2
