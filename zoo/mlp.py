"""A dense network: on a table's row, on an ICU hour's summaries, or pooled over events."""

from typing import Any

from torch import Tensor, nn

from datamodules.core.schema import Schema
from zoo.core.model import Model, Output
from zoo.layers.functional import pooled


class Dense(nn.Module):
    def __init__(
        self, width: int, hidden_size: int, layers: int, dropout: float, pool: bool
    ) -> None:
        super().__init__()
        self.layers, self.width, self.pool = nn.Sequential(), width, pool
        for _ in range(layers):
            self.layers.extend(
                [
                    nn.Dropout(dropout if self.layers else 0),
                    nn.Linear(self.width, hidden_size),
                    nn.SiLU(),
                ]
            )
            self.width = hidden_size
        self.width *= 1 + pool

    def forward(self, channels: Tensor, lengths: Tensor) -> Tensor:
        states: Tensor = self.layers(channels)
        return pooled(states, lengths) if self.pool else states


class MLP(Model):
    latent_layer = "hidden"

    def __init__(
        self,
        schema: Schema,
        hidden_size: int = 64,
        layers: int = 2,
        dropout: float = 0.3,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, encoder, reads_history=False)
        self.hidden = Dense(
            self.encoder.width, hidden_size, layers, dropout, self.encoder.of_events
        )
        self.dropout = nn.Dropout(dropout)
        self.output = self.outcome.output_layer(self.hidden.width)

    def forward_features(self, channels: Tensor, lengths: Tensor) -> Tensor:
        return self.hidden(channels, lengths)

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.outcome(self.output(self.dropout(states))))
