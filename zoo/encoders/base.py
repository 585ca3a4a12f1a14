"""The half of the seam that belongs to a kind of data."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.schema import Schema


class Encoder(nn.Module, ABC):
    """Raw records -> [case, step, channel], and what a record is compared with."""

    of_events: ClassVar[bool] = False
    """The steps are embedded events, and the one prediction is about all of them."""
    smoothing: ClassVar[float] = 0.0
    """Of the labels in training."""
    example_steps = 6

    width: int
    owners: Tensor
    """[channel] the position in `Schema.features` that each channel comes from."""
    names: list[str]
    """[channel] by which weights are matched when a model moves to other data."""

    def __init__(self, schema: Schema, reads_history: bool) -> None:
        super().__init__()
        self.schema, self.reads_history = schema, reads_history

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor: ...

    @abstractmethod
    def baselines(self, batch: Batch, since: Tensor | None = None) -> list[Batch]:
        """Edits of the records, each a step further towards the reference."""

    def example(self) -> tuple[Tensor, Tensor]:
        """Made-up channels of two cases and their lengths, on which a model can be tried."""
        shape, generator = (2, self.example_steps, self.width), torch.Generator().manual_seed(0)
        channels = torch.randn(shape, generator=generator).to(self.owners.device)
        return channels, self.owners.new_full((2,), self.example_steps)

    def axes(self) -> list[list[str]]:
        """The names along every axis whose size depends on the features."""
        return [self.names]

    def augment(self, batch: Batch) -> Batch:
        """A training batch, changed at random in ways that keep its labels true."""
        return batch

    def typical_static(self, batch: Batch) -> Tensor:
        typical = [feature.typical for feature in self.schema.static]
        return batch.static.new_tensor(typical).expand_as(batch.static)
