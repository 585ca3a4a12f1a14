"""One decision tree."""

from typing import Any

import numpy as np

from datamodules.core.schema import Schema
from zoo.layers.trees import TreeModel


class Tree(TreeModel):
    def __init__(
        self,
        schema: Schema,
        leaves: int = 10,
        min_leaf: int = 5,
        max_rows: int | None = None,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, encoder)

    def fit_rows(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> Any:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        is_classes = self.task.target_type == "classes"
        criterion = "entropy" if is_classes else "squared_error"
        loss, rates, exposure = self.outcome.boosted(labels)
        # Leaves hold rates of events, as in LeBlanc and Crowley 1992.
        is_rate = loss.get("objective") == "poisson"
        targets, weights = (rates, exposure) if is_rate else (self.outcome.plain(labels), None)
        fitted = (DecisionTreeClassifier if is_classes else DecisionTreeRegressor)(
            criterion="poisson" if is_rate else criterion,
            max_leaf_nodes=self.hparams["leaves"],
            min_samples_leaf=self.min_leaf,
            random_state=seed,
        ).fit(rows, targets, sample_weight=weights)
        if is_rate:
            np.log(fitted.tree_.value, out=fitted.tree_.value)
        self.store_voters([fitted])
        return fitted
