"""A random forest (Breiman 2001): the mean of its trees' votes."""

from functools import partial
from typing import Any

import numpy as np

from datamodules.core.schema import Schema
from zoo.layers.trees import TreeModel

THREADS_PAY_FROM = 50_000
"""Cells."""


class Forest(TreeModel):
    """`features` is the share of channels tried at each split; the square root by default.

    Each tree draws its own `rows_per_tree` at most, so a large table's forest stays small.
    """

    def __init__(
        self,
        schema: Schema,
        trees: int = 300,
        min_leaf: int = 5,
        features: float | None = None,
        balanced: bool = True,
        rows_per_tree: int = 20_000,
        max_rows: int | None = None,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, encoder)

    def fit_rows(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        share, most = self.hparams["features"], self.hparams["rows_per_tree"]
        forest = RandomForestRegressor
        if self.task.target_type == "classes":
            forest = partial(
                RandomForestClassifier,
                criterion="entropy",
                class_weight="balanced" if self.hparams["balanced"] else None,
            )
        fitted = forest(
            self.hparams["trees"],
            min_samples_leaf=self.min_leaf,
            max_features="sqrt" if share is None else float(share),
            max_samples=most if len(rows) > most else None,
            n_jobs=-1 if rows.size > THREADS_PAY_FROM else None,
            random_state=seed,
        ).fit(rows, self.outcome.plain(labels))
        self.store_voters(fitted.estimators_)
        return fitted
