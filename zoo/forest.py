"""A random forest (Breiman 2001): the mean of its trees' class shares."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from datamodules.schema import Schema
from zoo.estimator import SUMMARIES
from zoo.trees import TreeModel


class Forest(TreeModel):
    """`features` is the share of channels tried at each split; the square root by default."""

    def __init__(
        self,
        schema: Schema,
        trees: int = 200,
        min_leaf: int = 20,
        features: float | None = None,
        summaries: Sequence[str] = SUMMARIES,
        max_rows: int = 30_000,
    ) -> None:
        super().__init__(
            schema, summaries, max_rows, trees=trees, min_leaf=min_leaf, features=features
        )

    def fit_rows(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        share = self.settings["features"]
        fitted = RandomForestClassifier(
            self.settings["trees"],
            criterion="entropy",
            min_samples_leaf=self.settings["min_leaf"],
            max_features="sqrt" if share is None else float(share),
            n_jobs=-1,
            random_state=seed,
        ).fit(rows, labels)
        self.store_voters(fitted.estimators_)
        return fitted
