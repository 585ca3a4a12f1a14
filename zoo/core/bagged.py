"""A network that reads steps in order, with an optional dense layer beside it that does not."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from zoo.core.model import Model, Output
from zoo.mlp import Dense


class Bagged(Model):
    """The two are trained apart, and their logits averaged. On a small log, that overfits less."""

    kinds = ("icu", "event_log")
    latent_layer = "dropout"

    def add_head(self, width: int, bag_size: int, dropout: float) -> None:
        """`width` is that of the states from `in_order`. A `bag_size` of 0 leaves the bag out."""
        pool = self.encoder.of_events
        self.dropout = nn.Dropout(dropout)
        self.bag = Dense(self.encoder.width, bag_size, 1, 0, pool) if bag_size else None
        self.widths = [width] + ([self.bag.width] if self.bag else [])
        self.outputs = nn.ModuleList(map(self.outcome.output_layer, self.widths))

    @abstractmethod
    def in_order(self, projected: Tensor, lengths: Tensor) -> Tensor:
        """[case, step or 1, state]. With a bag, `project` must leave the channels as they are."""

    def forward_features(self, projected: Tensor, lengths: Tensor) -> Tensor:
        states = self.in_order(projected, lengths)
        return torch.cat([states, self.bag(projected, lengths)], 2) if self.bag else states

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        own = self.dropout(states).split(self.widths, -1)
        members = torch.stack([self.outcome(f(x)) for f, x in zip(self.outputs, own, strict=True)])
        return Output(members.mean(0), members=members)
