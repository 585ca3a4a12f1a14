"""Decision trees as plain arrays, which open under any later scikit-learn."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.core.schema import Schema
from zoo.core.estimator import Estimator
from zoo.layers.functional import take_saved_shapes
from zoo.layers.traversal import leaf_sums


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
        """[..., channel] -> [..., score]. The trees are walked on the CPU, whatever the device."""
        rows, nodes = channels.flatten(0, -2).float(), (self.branches, self.channel, self.threshold)
        sums = leaf_sums(*(x.numpy(force=True) for x in (rows, self.roots, *nodes, self.value)))
        return torch.from_numpy(sums).to(self.value).unflatten(0, channels.shape[:-1])


class TreeModel(Estimator):
    def __init__(self, schema: Schema, encoder: dict[str, Any] | None) -> None:
        super().__init__(schema, encoder)
        self.trees = Trees()
        self.register_load_state_dict_post_hook(TreeModel._check_arrays)

    @property
    def vote_scale(self) -> str | None:
        """What the leaves hold, if it is not the model's score."""
        return self.outcome.vote_scale

    def _check_arrays(self, _: object) -> None:
        """The compiled descent trusts its indices, so those from a file are checked once."""
        trees, nodes = self.trees, len(self.trees.branches)
        own = torch.arange(nodes, device=self.device)[:, None]
        ranges = (
            (trees.roots, 0, nodes),
            (trees.branches, own, nodes),
            (trees.channel, 0, self.encoder.width),
        )
        shapes = trees.branches.shape, trees.channel.shape, trees.threshold.shape, trees.value.shape
        if shapes != ((nodes, 2), (nodes,), (nodes,), (nodes, self.outcome.width)) or any(
            ((x < low) | (x >= high)).any() for x, low, high in ranges
        ):
            raise ValueError("The arrays are no trees.")

    def store_voters(self, voters: Sequence[Any]) -> None:
        """Copy fitted trees of scikit-learn, whose mean is the model."""
        nodes = []
        for tree in (voter.tree_ for voter in voters):
            share = tree.value[:, 0, -self.outcome.width :] / len(voters)
            left, right = tree.children_left, tree.children_right
            mass = tree.impurity * tree.weighted_n_node_samples
            gain = np.where(left < 0, 0, mass - mass[left] - mass[right])
            gain /= gain.sum() or 1
            nodes.append(Nodes(left < 0, left, right, tree.feature, tree.threshold, share, gain))
        self.trees.store(nodes)

    def scores(self, channels: Tensor) -> Tensor:
        return self.from_leaves(self.trees(channels))

    def from_leaves(self, total: Tensor) -> Tensor:
        return self.outcome.from_votes(total) if self.vote_scale else total
