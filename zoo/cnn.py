"""A convolutional network, the black-box twin of the two that explain themselves."""

from typing import Any

import torch
from torch import Tensor, nn

from datamodules.schema import Schema
from zoo.convolutions import Backbone, GridModel
from zoo.model import Output
from zoo.platt import Platt


class CNN(GridModel):
    """One linear layer reads each feature map's maximum and mean."""

    def __init__(
        self,
        schema: Schema,
        filters: int = 16,
        dropout: float = 0.2,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, locals())
        self.backbone = Backbone(self.encoder, filters)
        self.summary = nn.Dropout(dropout)
        self.platt = Platt(len(schema.task.classes))
        self.output = nn.Linear(2 * self.backbone.width, self.platt.scores)

    def look(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.backbone(pictures)
        return self.summary(torch.cat([maps.amax((2, 3)), maps.mean((2, 3))], 1)), maps

    def head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.platt(self.output(states)))
