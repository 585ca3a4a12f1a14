"""A convolutional network, the black-box twin of the two that explain themselves."""

from typing import Any

import torch
from torch import Tensor, nn

from datamodules.core.schema import Schema
from zoo.core.model import Output
from zoo.layers.convolutions import GridModel


class Members(nn.ModuleList):
    def forward(self, pictures: Tensor) -> Tensor:
        return torch.cat([backbone(pictures) for backbone in self], 1)


class CNN(GridModel):
    """One linear layer reads each feature map's maximum and mean.

    On few images a network's errors are much its own, so `members` of them are trained apart and
    averaged. An image that training may flip is also averaged with its mirror image, unless that
    costs a second pass through a pretrained network.
    """

    def __init__(
        self,
        schema: Schema,
        filters: int = 16,
        members: int = 1,
        dropout: float = 0.2,
        outside: float = 0.0,
        backbone: str = "none",
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, encoder, backbone)
        backbones = [self.layers_of(filters) for _ in range(members)]
        self.backbone = Members(backbones)
        self.summary = nn.Dropout(dropout)
        self.outputs = nn.ModuleList(self.outcome.output_layer(2 * b.width) for b in backbones)

    def views(self, pictures: Tensor) -> list[Tensor]:
        """The feature maps of the pictures, and then those of their mirror images."""
        mirrors = self.encoder.flip and not self.encoder.is_signal and not self.training
        sides = [pictures, pictures.flip(3)] if mirrors and not self.trunk else [pictures]
        return [self.backbone(self.seen(side)) for side in sides]

    def pool(self, views: list[Tensor]) -> Tensor:
        pooled = [torch.stack([maps.amax((2, 3)), maps.mean((2, 3))], 2) for maps in views]
        return self.summary(torch.stack(pooled).mean(0).flatten(1))

    def look(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        views = self.views(pictures)
        return self.pool(views), views[0]

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        parts = zip(self.outputs, states.chunk(len(self.outputs), -1), strict=True)
        members = torch.stack([self.outcome(layer(own)) for layer, own in parts])
        return Output(members.mean(0), members=members)
