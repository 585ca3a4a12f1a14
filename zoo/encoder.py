"""The half of the seam that belongs to a kind of data."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from datamodules.batch import Batch
from datamodules.schema import Schema


class Encoder(nn.Module, ABC):
    """Raw records -> [case, step, channel], and what a record is compared with."""

    width: int
    owners: Tensor
    """[channel] the position in `Schema.features` that each channel comes from."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.schema = schema

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor: ...

    @abstractmethod
    def baselines(self, batch: Batch, since: Tensor | None = None) -> list[Batch]:
        """Edits of the records, each a step further towards the reference."""

    def typical_static(self, batch: Batch) -> Tensor:
        typical = [feature.typical for feature in self.schema.static]
        return batch.static.new_tensor(typical).expand_as(batch.static)
