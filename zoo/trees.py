"""Decision trees as plain arrays, which open under any later scikit-learn."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.schema import Schema
from zoo.estimator import Estimator
from zoo.model import take_saved_shapes

PAIRS_PER_CHUNK = 1 << 17
"""Rows x trees walked at once."""
LEVELS_PER_SWEEP = 5
"""After these, the pairs that have reached a leaf are dropped."""
SMALLEST_VOTE = 1e-3


class Nodes(NamedTuple):
    """One tree. A row goes left if its channel is at most the threshold."""

    is_leaf: np.ndarray
    left: np.ndarray
    right: np.ndarray
    channel: np.ndarray
    threshold: np.ndarray
    value: np.ndarray
    """[node, score]"""
    gain: np.ndarray
    """The impurity that a split removes."""


class Trees(nn.Module):
    """The sum of the leaves that a row reaches. A leaf's children are the leaf itself."""

    roots: Tensor
    branches: Tensor
    """[node, (left, right)]"""
    channel: Tensor
    threshold: Tensor
    value: Tensor
    gain: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("roots", "branches", "channel"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.int32))
        for name in ("threshold", "value", "gain"):
            self.register_buffer(name, torch.zeros(0))
        take_saved_shapes(self, *dict(self.named_buffers()))

    def store(self, trees: Sequence[Nodes]) -> None:
        sizes = [len(tree.is_leaf) for tree in trees]
        roots = np.cumsum(sizes) - sizes
        nodes = Nodes(*map(np.concatenate, zip(*trees, strict=True)))
        branches = np.column_stack([nodes.left, nodes.right]) + np.repeat(roots, sizes)[:, None]
        branches[nodes.is_leaf] = np.flatnonzero(nodes.is_leaf)[:, None]
        # Rounding down keeps "x <= threshold" exact for every float32 x.
        threshold = nodes.threshold.astype(np.float32)
        lower = np.nextafter(threshold, np.float32(-np.inf))
        self.threshold = torch.from_numpy(np.where(threshold > nodes.threshold, lower, threshold))
        self.roots, self.branches = torch.tensor(roots).int(), torch.tensor(branches).int()
        self.channel = torch.tensor(np.where(nodes.is_leaf, 0, nodes.channel)).int()
        self.value = torch.tensor(nodes.value).float()
        self.gain = torch.tensor(np.where(nodes.is_leaf, 0, nodes.gain)).float()

    def forward(self, channels: Tensor) -> Tensor:
        rows = channels.flatten(0, -2).float()
        chunks = rows.split(max(1, PAIRS_PER_CHUNK // len(self.roots)))
        return torch.cat([self._walk(chunk) for chunk in chunks]).unflatten(0, channels.shape[:-1])

    def _walk(self, rows: Tensor) -> Tensor:
        cells, branches = rows.flatten(), self.branches.flatten()
        node = self.roots.repeat(len(rows))
        start = torch.arange(0, len(cells), rows.shape[1], device=rows.device, dtype=torch.int32)
        start = start.repeat_interleave(len(self.roots))
        leaves, pair = torch.empty_like(node), torch.arange(len(node), device=rows.device)
        while len(pair):
            for _ in range(LEVELS_PER_SWEEP):
                value = cells.index_select(0, start + self.channel.index_select(0, node))
                right = value > self.threshold.index_select(0, node)
                node = branches.index_select(0, 2 * node + right)
            leaves[pair] = node
            going = (branches.index_select(0, 2 * node) != node).nonzero()[:, 0]
            node, start, pair = (each.index_select(0, going) for each in (node, start, pair))
        return self.value.index_select(0, leaves).unflatten(0, (len(rows), -1)).sum(1)


class TreeModel(Estimator):
    votes: ClassVar[bool] = True
    """Leaves hold class shares. Otherwise they hold log-odds."""

    def __init__(self, schema: Schema, settings: dict[str, Any]) -> None:
        super().__init__(schema, settings)
        self.trees = Trees()

    def store_voters(self, voters: Sequence[Any]) -> None:
        """Copy fitted `DecisionTreeClassifier`s, whose mean is the model."""
        nodes = []
        for tree in (voter.tree_ for voter in voters):
            share = tree.value[:, 0, -self.platt.scores :] / len(voters)
            left, right = tree.children_left, tree.children_right
            mass = tree.impurity * tree.weighted_n_node_samples
            gain = np.where(left < 0, 0, mass - mass[left] - mass[right])
            gain /= gain.sum() or 1
            nodes.append(Nodes(left < 0, left, right, tree.feature, tree.threshold, share, gain))
        self.trees.store(nodes)

    def scores(self, channels: Tensor) -> Tensor:
        return self.from_leaves(self.trees(channels))

    def from_leaves(self, total: Tensor) -> Tensor:
        if not self.votes:
            return total
        # Smoothing, unlike clipping, keeps the order of very small votes.
        share = total * (1 - 2 * SMALLEST_VOTE) + SMALLEST_VOTE
        return share.logit() if self.platt.scores == 1 else share.log()
