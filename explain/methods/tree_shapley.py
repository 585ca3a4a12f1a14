"""Exact Shapley values of a tree model against one baseline, by the shap library."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.layers.trees import Trees

type Tree = dict[str, np.ndarray]


def tree_shapley(
    trees: Trees, owners: Tensor, present: Tensor, absent: Tensor, score: Tensor, players: int
) -> Tensor:
    """[case, player] from the two ends [case, channel], for each case's column `score`."""
    values = present.new_zeros((len(present), players))
    split_on = trees.channel[trees.branches[:, 0] != trees.branches[:, 1]].unique()
    if len(owners[split_on].unique()) == len(split_on) and (absent == absent[0]).all():
        # Each player is one channel, so the library can take the trees as they are.
        for column in score.unique().tolist():
            cases = score == column
            explainer = _as_they_are(trees, trees.value, column, tuple(absent[0].tolist()))
            found = explainer.shap_values(present[cases].cpu().numpy(), check_additivity=False)
            values[cases] = values[cases].index_add(1, owners, torch.from_numpy(found).to(values))
        return values
    for case in range(len(values)):
        if game := list(_player_trees(trees, owners, present[case], absent[case], score[case])):
            explainer = _explainer(game, np.zeros(players))
            found = explainer.shap_values(np.ones((1, players)), check_additivity=False)
            values[case] = torch.from_numpy(found[0]).to(values)
    return values


def _explainer(game: list[Tree], baseline: np.ndarray) -> Any:
    import shap

    return shap.TreeExplainer(
        {"trees": game}, baseline[None], feature_perturbation="interventional"
    )


def _tree(
    left: np.ndarray, right: np.ndarray, asks: np.ndarray, cut: np.ndarray, value: np.ndarray
) -> Tree:
    return {
        "children_left": left,
        "children_right": right,
        "children_default": left,
        "features": np.where(left < 0, -1, asks),
        "thresholds": cut.astype(np.float64),
        "values": value[:, None].astype(np.float64),
        "node_sample_weight": np.ones(len(left)),
    }


@lru_cache(maxsize=4)
def _as_they_are(trees: Trees, leaves: Tensor, score: int, baseline: tuple[float, ...]) -> Any:
    """`leaves` is `trees.value`, which is a new tensor whenever the trees are fitted again."""
    roots, branches, *rest = (
        x.cpu().numpy()
        for x in (trees.roots, trees.branches, trees.channel, trees.threshold, leaves[:, score])
    )
    game = []
    for start, stop in zip(roots, [*roots[1:], len(branches)], strict=True):
        own = branches[start:stop]
        left, right = np.where(own[:, :1] == own[:, 1:], -1, own - start).T
        game.append(_tree(left, right, *(column[start:stop] for column in rest)))
    return _explainer(game, np.array(baseline))


def _player_trees(
    trees: Trees, owners: Tensor, record: Tensor, baseline: Tensor, score: Tensor
) -> Iterator[Tree]:
    """The trees, rewritten to ask "is this feature as in the record?" at each split.

    Summing the Shapley values of a variable's several channels would not give the variable's own.
    Splits that send record and baseline the same way drop out, which leaves very small trees.
    """
    channel, node = trees.channel.long(), torch.arange(len(trees.channel), device=record.device)
    kept, left_out = (
        trees.branches[node, (side[channel] > trees.threshold).long()].cpu().numpy()
        for side in (record, baseline)
    )
    forks = kept != left_out
    onward = np.where(forks, np.arange(len(forks)), kept)
    while ((further := onward[onward]) != onward).any():
        onward = further
    kept, left_out = onward[kept], onward[left_out]
    player, value = owners[channel].cpu().numpy(), trees.value[:, score].cpu().numpy()

    for root in onward[trees.roots.cpu().numpy()]:
        if not forks[root]:
            continue
        nodes, first_child = [root], []
        for at in nodes:
            first_child.append(len(nodes) if forks[at] else -1)
            if forks[at]:
                nodes += [left_out[at], kept[at]]
        left = np.array(first_child)
        right, halves = np.where(left < 0, -1, left + 1), np.full(len(nodes), 0.5)
        yield _tree(left, right, player[nodes], halves, value[nodes])
