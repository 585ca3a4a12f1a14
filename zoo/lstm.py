"""An LSTM and one linear layer to the log-odds: at each ICU hour, or pooled over a trace.

With `bag_size`, a dense layer pooled over the events, and so blind to their order, is trained
beside the LSTM, and their logits are averaged. On a small log, that overfits much less.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from datamodules.core.schema import Schema
from zoo.core.model import Model, Output
from zoo.layers.recurrent import Recurrent
from zoo.mlp import Dense


class LSTM(Model):
    kinds: ClassVar[tuple[str, ...]] = ("icu", "event_log")
    latent_layer = "recurrent"
    both_ways: ClassVar[bool] = False

    def __init__(
        self,
        schema: Schema,
        hidden_size: int = 64,
        projection_size: int = 48,
        bag_size: int = 0,
        dropout: float = 0.2,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, encoder)
        width, pool = self.encoder.width, self.encoder.of_events
        self.recurrent = Recurrent(width, projection_size, hidden_size, self.both_ways, pool)
        self.dropout = nn.Dropout(dropout)
        self.bag = Dense(width, bag_size, 1, 0, pool) if bag_size else None
        self.widths = [self.recurrent.width] + ([self.bag.width] if self.bag else [])
        self.outputs = nn.ModuleList(self.outcome.output_layer(each) for each in self.widths)

    def project(self, channels: Tensor) -> Tensor:
        return channels if self.bag else self.recurrent.projection(channels)

    def forward_features(self, projected: Tensor, lengths: Tensor) -> Tensor:
        if self.bag is None:
            return self.recurrent(projected, lengths)
        ordered = self.recurrent(self.recurrent.projection(projected), lengths)
        return torch.cat([ordered, self.bag(projected, lengths)], 2)

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        parts = zip(self.outputs, self.dropout(states).split(self.widths, -1), strict=True)
        members = torch.stack([self.outcome(layer(own)) for layer, own in parts])
        return Output(members.mean(0), members=members)
