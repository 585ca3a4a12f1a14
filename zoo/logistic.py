"""Logistic regression: log-odds = weight . channels + bias."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.core.schema import Schema
from zoo.core.estimator import Estimator


class Logistic(Estimator):
    """`penalty` is the L2 strength for each row, so it need not change with the cohort's size."""

    weight: Tensor
    bias: Tensor

    def __init__(
        self,
        schema: Schema,
        penalty: float = 0.02,
        max_rows: int | None = None,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, encoder)
        self.register_buffer("weight", torch.zeros(self.outcome.width, self.encoder.width))
        self.register_buffer("bias", torch.zeros(self.outcome.width))

    def fit_rows(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> Any:
        from sklearn.linear_model import LogisticRegression

        strength = self.hparams["penalty"] * len(rows)
        fitted = LogisticRegression(C=1 / strength, max_iter=1000).fit(rows, labels)
        self.weight.copy_(torch.from_numpy(fitted.coef_))
        self.bias.copy_(torch.from_numpy(fitted.intercept_))
        return fitted

    def scores(self, channels: Tensor) -> Tensor:
        return nn.functional.linear(channels, self.weight, self.bias)

    def log_odds_weights(self) -> Tensor:
        return self.weight * self.outcome.slope
