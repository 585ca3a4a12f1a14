"""A GRU and one linear layer to the log-odds: at each ICU hour, or pooled over a trace."""

from typing import Any

from torch import Tensor, nn

from datamodules.core.schema import Schema
from zoo.core.model import Model, Output
from zoo.layers.functional import pooled


class GRU(Model):
    kinds = ("icu", "event_log")
    latent_layer = "gru"

    def __init__(
        self, schema: Schema, hidden_size: int = 64, encoder: dict[str, Any] | None = None
    ) -> None:
        super().__init__(schema, encoder)
        self.gru = nn.GRU(self.encoder.width, hidden_size, batch_first=True)
        self.output = self.outcome.output_layer(hidden_size * (1 + self.encoder.of_events))

    def forward_features(self, projected: Tensor, lengths: Tensor) -> Tensor:
        states: Tensor = self.gru(projected)[0]
        return pooled(states, lengths) if self.encoder.of_events else states

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.outcome(self.output(states)))
