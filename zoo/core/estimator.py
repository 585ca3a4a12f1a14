"""Models with scikit-learn's interface, which once fitted run from arrays behind the same seam."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.schema import Schema
from datamodules.core.task import NO_LABEL, HourlyTask
from zoo.core.model import Model, Output


class Estimator(Model):
    """A row is a table's row, or an ICU hour's summaries.

    At most `max_rows` of them are fitted, drawn by the weight that a network's loss gives them.
    """

    kinds = ("icu", "table")
    cross_validated_below: ClassVar[int] = 3000
    """Cases. A smaller cohort cannot spare validation patients, and is cross-validated instead."""

    def __init__(self, schema: Schema, encoder: dict[str, Any] | None) -> None:
        super().__init__(schema, encoder, reads_history=False)

    @property
    def max_rows(self) -> int | None:
        return self.hparams.get("max_rows")

    @property
    def hours_per_row(self) -> int:
        """A number at a fixed hour is fitted on that hour alone. Earlier ones only blur it."""
        if isinstance(task := self.task, HourlyTask) and task.target_type == "number":
            return task.at or 1
        return 1

    @property
    def min_leaf(self) -> int:
        """In rows. The setting counts hours."""
        return max(1, int(self.hparams["min_leaf"]) // self.hours_per_row)

    @abstractmethod
    def fit_rows(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> Any:
        """Fit to the outcome's `targets`, keep the result in buffers, and return the estimator."""

    @abstractmethod
    def scores(self, channels: Tensor) -> Tensor:
        """[..., channel] -> [..., score] before calibration."""

    @torch.no_grad()
    def fit(self, batches: Iterable[Batch], seed: int = 0) -> Any:
        self.eval()
        rng, most = np.random.default_rng(seed), self.max_rows or np.iinfo(np.int32).max
        parts: list[tuple[np.ndarray, ...]] = []

        def thinned() -> tuple[np.ndarray, ...]:
            lots, rows, labels = map(np.concatenate, zip(*parts, strict=True))
            kept = np.sort(np.argsort(lots)[:most])
            return lots[kept], rows[kept], labels[kept]

        for batch in batches:
            assert batch.labels is not None
            labelled, scored = batch.labels != NO_LABEL, self.task.predicted(batch.valid)[0]
            labelled = labelled & scored if self.hours_per_row > 1 else labelled
            rows, labels = self.encoder(batch)[labelled].numpy(), batch.labels[labelled].numpy()
            labels = self.outcome.targets(labels, batch.numbers[labelled].numpy())
            weights = self.task.weights(batch.labels, batch.lengths)[labelled].numpy()
            parts.append((rng.exponential(weights.max(initial=0) / weights), rows, labels))
            if sum(len(part[0]) for part in parts) > 2 * most:
                parts = [thinned()]
        _, rows, labels = thinned()
        return self.fit_rows(rows, labels, seed)

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.outcome(self.scores(channels)))
