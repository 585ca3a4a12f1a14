"""Logistic regression: log-odds = weight . channels + bias.

For a number it is ridge regression, and for a survival time Cox's model with the same penalty.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.core.schema import Schema
from zoo.core.estimator import Estimator
from zoo.outcomes.survival import partial_loss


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
        from sklearn.linear_model import LogisticRegression, Ridge

        penalty = self.hparams["penalty"]
        if self.task.target_type == "survival":
            self.weight.copy_(_cox(rows, labels, penalty))
            self.bias.copy_(-self.weight @ torch.from_numpy(rows.mean(0)))
            return None
        strength, is_number = penalty * len(rows), self.task.target_type == "number"
        fitted = Ridge(strength) if is_number else LogisticRegression(C=1 / strength, max_iter=1000)
        fitted.fit(rows, labels)
        self.weight.copy_(torch.as_tensor(fitted.coef_))
        self.bias.copy_(torch.as_tensor(fitted.intercept_))
        return fitted

    def scores(self, channels: Tensor) -> Tensor:
        return nn.functional.linear(channels, self.weight, self.bias)

    def log_odds_weights(self) -> Tensor:
        return self.weight * self.outcome.slope


def _cox(rows: np.ndarray, targets: np.ndarray, penalty: float) -> Tensor:
    from scipy.optimize import minimize

    x, (events, times) = torch.from_numpy(rows).double(), torch.from_numpy(targets).T

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            weight = torch.tensor(values, requires_grad=True)
            found = (
                partial_loss(x @ weight, events == 1, times) + penalty * weight.square().sum() / 2
            )
            return found.item(), torch.autograd.grad(found, weight)[0].numpy()

    options = {"ftol": 1e-13, "gtol": 1e-8, "maxiter": 500}
    found = minimize(loss, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B", options=options)
    return torch.from_numpy(found.x)
