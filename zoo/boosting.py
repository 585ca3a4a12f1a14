"""Gradient-boosted trees on histograms: the log-odds are the sum of the leaves."""

from typing import Any

import numpy as np

from datamodules.schema import Schema
from zoo.trees import Nodes, TreeModel


class Boosting(TreeModel):
    votes = False

    def __init__(
        self,
        schema: Schema,
        trees: int = 200,
        learning_rate: float = 0.03,
        leaves: int = 8,
        min_leaf: int = 10,
        features: float = 0.3,
        max_rows: int | None = None,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, locals())

    def fit_rows(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        fitted = HistGradientBoostingClassifier(
            max_iter=self.settings["trees"],
            learning_rate=self.settings["learning_rate"],
            max_leaf_nodes=self.settings["leaves"],
            min_samples_leaf=self.settings["min_leaf"],
            max_features=float(self.settings["features"]),
            l2_regularization=10.0,
            max_bins=63,
            # Its own validation rows would be other hours of the training patients.
            early_stopping=False,
            random_state=seed,
        ).fit(rows, labels)
        trees = []
        for iteration, predictors in enumerate(fitted._predictors):
            for score, predictor in enumerate(predictors):
                nodes = predictor.nodes
                value = np.zeros((len(nodes), len(predictors)))
                start = fitted._baseline_prediction[0, score] if iteration == 0 else 0
                value[:, score] = nodes["value"] + start
                is_leaf, left, right = nodes["is_leaf"].astype(bool), nodes["left"], nodes["right"]
                channel, threshold = nodes["feature_idx"], nodes["num_threshold"]
                trees.append(Nodes(is_leaf, left, right, channel, threshold, value, nodes["gain"]))
        self.trees.store(trees)
        return fitted
