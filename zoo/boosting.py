"""Gradient-boosted trees: the score, such as the log-odds, is the sum of the leaves.

LightGBM grows them. Unlike scikit-learn, it spends no time on the channels that a tree leaves out.
"""

from typing import Any

import numpy as np
import pandas as pd
import torch

from datamodules.core.schema import Schema
from zoo.layers.trees import Nodes, TreeModel

FEWEST_CHANNELS = 8
SHARE_FOR_STAYS = 0.5
"""Of the channels, where a row is a stay and its number mostly follows from a few of them."""


class Boosting(TreeModel):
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
        super().__init__(schema, encoder)

    @property
    def vote_scale(self) -> None:
        return None

    def fit_rows(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> Any:
        from lightgbm import LGBMClassifier, LGBMRegressor

        # A few channels are all needed by every tree.
        share = max(self.hparams["features"], min(1.0, FEWEST_CHANNELS / rows.shape[1]))
        share = max(share, SHARE_FOR_STAYS * (self.hours_per_row > 1))
        objective, targets, weights = self.outcome.boosted(labels)
        fitted = (LGBMRegressor if objective else LGBMClassifier)(
            **objective,
            n_estimators=self.hparams["trees"],
            learning_rate=self.hparams["learning_rate"],
            num_leaves=max(self.hparams["leaves"], 2),
            min_child_samples=self.min_leaf,
            colsample_bytree=share,
            subsample=0.8,
            subsample_freq=1,
            reg_lambda=10.0,
            max_bin=63,
            subsample_for_bin=30_000,
            force_col_wise=True,
            deterministic=True,
            random_state=seed,
            n_jobs=torch.get_num_threads(),
            verbose=-1,
            **self.options(),
        ).fit(rows, targets, sample_weight=weights)
        by_tree = fitted.booster_.trees_to_dataframe().groupby("tree_index")
        self.trees.store([self._nodes(tree, number) for number, (_, tree) in enumerate(by_tree)])
        return fitted

    def options(self) -> dict[str, Any]:
        """Further parameters of LightGBM."""
        return {}

    def _nodes(self, tree: pd.DataFrame, number: int) -> Nodes:
        """With several classes, the trees take them in turn."""
        left, right = (
            pd.Index(tree["node_index"]).get_indexer(tree[side])
            for side in ("left_child", "right_child")
        )
        value = np.zeros((len(tree), self.outcome.width))
        value[:, number % self.outcome.width] = tree["value"]
        channel = [
            int(str(name).rpartition("_")[2]) if at >= 0 else 0
            for name, at in zip(tree["split_feature"], left, strict=True)
        ]
        threshold, gain = (
            np.nan_to_num(tree[key].to_numpy(float)) for key in ("threshold", "split_gain")
        )
        return Nodes(left < 0, left, right, np.array(channel), threshold, value, gain)
