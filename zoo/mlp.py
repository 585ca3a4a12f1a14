"""A dense network on running summaries."""

from collections.abc import Sequence

from torch import Tensor, nn

from datamodules.schema import Schema
from zoo.calibration import Platt
from zoo.estimator import SUMMARIES
from zoo.hourly import HourlyEncoder
from zoo.model import Model, Output


class MLP(Model):
    reads_history = False
    latent_layer = "hidden"

    def __init__(
        self,
        schema: Schema,
        hidden_size: int = 64,
        layers: int = 2,
        dropout: float = 0.3,
        variable_dropout: float = 0.25,
        measurement_dropout: float = 0.3,
        summaries: Sequence[str] = SUMMARIES,
    ) -> None:
        super().__init__(schema, locals())
        self.encoder = HourlyEncoder(schema, summaries, variable_dropout, measurement_dropout)
        self.platt = Platt(len(schema.task.classes))
        self.hidden, width = nn.Sequential(), self.encoder.width
        for _ in range(layers):
            self.hidden.extend([nn.Linear(width, hidden_size), nn.SiLU(), nn.Dropout(dropout)])
            width = hidden_size
        self.output = nn.Linear(width, self.platt.scores)

    def head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.platt(self.output(self.hidden(channels))))

    def calibrate(self, logits: Tensor, labels: Tensor) -> None:
        self.platt.fit(logits, labels)
