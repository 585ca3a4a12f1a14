"""A GRU and one linear layer to the log-odds: at each ICU hour, or pooled over a trace."""

from typing import Any

from torch import Tensor, nn

from datamodules.core.schema import Schema
from zoo.core.model import Model, Output, pooled
from zoo.layers.platt import Platt


class GRU(Model):
    kinds = ("icu", "event_log")
    why_not = "reads ICU hours and events only"
    latent_layer = "gru"

    def __init__(
        self, schema: Schema, hidden_size: int = 64, encoder: dict[str, Any] | None = None
    ) -> None:
        super().__init__(schema, locals())
        self.gru = nn.GRU(self.encoder.width, hidden_size, batch_first=True)
        self.platt = Platt(len(schema.task.classes))
        self.output = nn.Linear(hidden_size * (1 + self.encoder.of_events), self.platt.scores)

    def states(self, lifted: Tensor, lengths: Tensor) -> Tensor:
        states: Tensor = self.gru(lifted)[0]
        return pooled(states, lengths) if self.encoder.of_events else states

    def head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.platt(self.output(states)))
