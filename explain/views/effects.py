"""How a table model answers to each feature: importance, partial dependence, ICE and ALE.

Rows are [row, feature] in raw units, and curves are of one class's probability.
"""

from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.inspection import partial_dependence

from datamodules.core.batch import Batch
from zoo.core.model import Model
from zoo.layers.trees import TreeModel

GRID_POINTS = 16
ICE_CURVES = 40
SHUFFLES = 5
CELLS_PER_CHUNK = 1 << 18


def as_batch(model: Model, rows: np.ndarray) -> Batch:
    static = torch.tensor(np.asarray(rows), dtype=torch.float32, device=model.device)
    ones = torch.ones(len(static), dtype=torch.long, device=model.device)
    return Batch(ones.cumsum(0) - 1, static, static.new_empty((len(static), 1, 0)), ones)


def _output(model: Model, rows: np.ndarray) -> torch.Tensor:
    size = max(1, CELLS_PER_CHUNK // rows.shape[1])
    chunks = (rows[start : start + size] for start in range(0, len(rows), size))
    return torch.cat([model(as_batch(model, chunk)).logits[:, 0] for chunk in chunks])


def probabilities(model: Model, rows: np.ndarray) -> np.ndarray:
    """[row, class]"""
    return model.outcome.estimates(_output(model, rows)).cpu().double().numpy()


def predictions(model: Model, rows: np.ndarray) -> np.ndarray:
    return model.outcome.decide(model.outcome.estimates(_output(model, rows))).cpu().numpy()


def permutation_importance(
    model: Model, rows: np.ndarray, labels: np.ndarray, numbers: np.ndarray, seed: int
) -> np.ndarray:
    """[feature] the rise in the outcome's loss when that column alone is shuffled."""
    rng, count = np.random.default_rng(seed), len(rows)

    def losses(values: np.ndarray, at: np.ndarray) -> np.ndarray:
        truth = torch.from_numpy(labels[at]), torch.from_numpy(numbers[at])
        return model.outcome.losses(_output(model, values).cpu().double(), *truth).numpy()

    before, rises = losses(rows, np.arange(count)), np.zeros(rows.shape[1])
    donors = np.concatenate([rng.permutation(count) for _ in range(SHUFFLES)])
    takers = np.tile(np.arange(count), SHUFFLES)
    for i, column in enumerate(rows.T):
        # Most rows of a sparse column get their own value back, and need no new prediction.
        moved = ~np.isclose(column[donors], column[takers], 0, 0, equal_nan=True)
        if moved.any():
            shuffled = rows[takers[moved]]
            shuffled[:, i] = column[donors[moved]]
            rises[i] = (losses(shuffled, takers[moved]) - before[takers[moved]]).sum() / len(takers)
    return rises


def impurity_importance(model: TreeModel) -> np.ndarray:
    """[feature] its share of the impurity that the splits removed in training."""
    owners = model.encoder.owners[model.trees.channel.long()].cpu().numpy()
    gains = np.bincount(owners, model.trees.gain.cpu().numpy(), len(model.schema.static))
    return gains / (gains.sum() or 1)


class _Probability(RegressorMixin, BaseEstimator):
    def __init__(self, model: Model, code: int) -> None:
        self.model, self.code = model, code

    def fit(self, rows: np.ndarray, labels: np.ndarray) -> _Probability:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return probabilities(self.model, rows)[:, self.code]


def curves(model: Model, rows: np.ndarray, position: int, code: int) -> dict[str, Any]:
    feature, estimator = model.schema.static[position], _Probability(model, code)
    points = (
        np.array(feature.knots) if feature.categories is None else np.argsort(feature.ranks)[::-1]
    )
    if feature.categories is None:
        grid = points[np.unique(np.linspace(0, len(points) - 1, GRID_POINTS).round().astype(int))]
    else:
        grid = points[:6]
    found = partial_dependence(
        estimator, rows, [position], custom_values={position: grid.astype(float)}, kind="both"
    )
    ordered = feature.categories is None and len(grid) > 1
    return {
        "feature": feature.name,
        "grid": grid.tolist(),
        "partial_dependence": found["average"][0].tolist(),
        "ice": found["individual"][0, :ICE_CURVES].tolist(),
        "ale": _accumulated(estimator, rows, position, grid).tolist() if ordered else None,
    }


def _accumulated(
    estimator: _Probability, rows: np.ndarray, position: int, grid: np.ndarray
) -> np.ndarray:
    """Accumulated local effects (Apley and Zhu 2020): a row moves only across its interval."""
    rows = rows[~np.isnan(rows[:, position])]
    if not len(rows):
        return np.zeros(len(grid))
    interval = np.searchsorted(grid, rows[:, position]).clip(1, len(grid) - 1)
    low, high = rows.copy(), rows.copy()
    low[:, position], high[:, position] = grid[interval - 1], grid[interval]
    rises = np.bincount(interval, estimator.predict(high) - estimator.predict(low), len(grid))
    curve = np.cumsum(rises / np.bincount(interval, minlength=len(grid)).clip(1))
    return curve - np.interp(rows[:, position], grid, curve).mean()
