"""An LSTM and one linear layer to the log-odds: at each ICU hour, or pooled over a trace."""

from typing import Any, ClassVar

from torch import Tensor, nn

from datamodules.schema import Schema
from zoo.calibration import Platt
from zoo.model import Model, Output
from zoo.recurrent import Recurrent


class LSTM(Model):
    kinds: ClassVar[tuple[str, ...]] = ("icu", "event_log")
    why_not = "reads sequences, and a table has none"
    latent_layer = "recurrent"
    both_ways: ClassVar[bool] = False

    def __init__(
        self,
        schema: Schema,
        hidden_size: int = 64,
        projection_size: int = 48,
        dropout: float = 0.2,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, locals())
        self.recurrent = Recurrent(
            self.encoder.width, projection_size, hidden_size, self.both_ways, not schema.task.hourly
        )
        self.dropout = nn.Dropout(dropout)
        self.platt = Platt(len(schema.task.classes))
        self.output = nn.Linear(self.recurrent.width, self.platt.scores)

    def states(self, channels: Tensor, lengths: Tensor) -> Tensor:
        return self.recurrent(channels, lengths)

    def head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.platt(self.output(self.dropout(states))))

    def calibrate(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.platt.fit(logits, labels)
