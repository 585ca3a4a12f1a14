"""One decision tree."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from datamodules.schema import Schema
from zoo.estimator import SUMMARIES
from zoo.trees import TreeModel


class Tree(TreeModel):
    def __init__(
        self,
        schema: Schema,
        leaves: int = 24,
        min_leaf: int = 400,
        summaries: Sequence[str] = SUMMARIES,
        max_rows: int = 60_000,
    ) -> None:
        super().__init__(schema, summaries, max_rows, leaves=leaves, min_leaf=min_leaf)

    def fit_rows(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> Any:
        from sklearn.tree import DecisionTreeClassifier

        fitted = DecisionTreeClassifier(
            criterion="entropy",
            max_leaf_nodes=self.settings["leaves"],
            min_samples_leaf=self.settings["min_leaf"],
            random_state=seed,
        ).fit(rows, labels)
        self.store_voters([fitted])
        return fitted
