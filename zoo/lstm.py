"""The concept net's twin: the same inputs and LSTM, with one linear layer to the log-odds."""

from collections.abc import Sequence

from torch import Tensor, nn

from datamodules.schema import Schema
from zoo.calibration import Platt
from zoo.hourly import HourlyEncoder
from zoo.model import Model, Output
from zoo.recurrent import SUMMARIES, CausalLSTM


class LSTM(Model):
    latent_layer = "recurrent"

    def __init__(
        self,
        schema: Schema,
        hidden_size: int = 64,
        projection_size: int = 48,
        dropout: float = 0.2,
        variable_dropout: float = 0.25,
        measurement_dropout: float = 0.3,
        summaries: Sequence[str] = SUMMARIES,
    ) -> None:
        super().__init__(schema, locals())
        self.encoder = HourlyEncoder(schema, summaries, variable_dropout, measurement_dropout)
        self.recurrent = CausalLSTM(self.encoder.width, projection_size, hidden_size)
        self.dropout = nn.Dropout(dropout)
        self.platt = Platt(len(schema.task.classes))
        self.output = nn.Linear(hidden_size, self.platt.scores)

    def states(self, channels: Tensor, lengths: Tensor) -> Tensor:
        return self.recurrent(channels)

    def head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.platt(self.output(self.dropout(states))))

    def calibrate(self, logits: Tensor, labels: Tensor) -> None:
        self.platt.fit(logits, labels)
