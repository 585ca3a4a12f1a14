"""The inputs of a user's own module, which scales them itself."""

from dataclasses import replace

import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.schema import Schema
from zoo.encoders.base import Encoder


class RawEncoder(Encoder):
    """Each value as it is. With `gaps`, a flag follows for each, as NaN cannot be blended."""

    def __init__(self, schema: Schema, gaps: bool, steps: int) -> None:
        super().__init__(schema, reads_history=True)
        self.gaps, self.example_steps = gaps, steps
        self.names = [feature.name for feature in schema.features] * (1 + gaps)
        self.width = len(self.names)
        self.register_buffer("owners", torch.arange(self.width) % len(schema.features), False)

    def forward(self, batch: Batch) -> Tensor:
        values = batch.series if self.schema.series else batch.static[:, None]
        return torch.cat([values.nan_to_num(), *[values.isnan().float()] * self.gaps], 2)

    def decode(self, channels: Tensor) -> Tensor:
        if not self.gaps:
            return channels
        values, missing = channels.chunk(2, 2)
        return values.masked_fill(missing > 0.5, torch.nan)

    def baselines(self, batch: Batch, since: Tensor | None = None) -> list[Batch]:
        """Every value that there is becomes its feature's typical one."""
        part = "series" if self.schema.series else "static"
        values: Tensor = getattr(batch, part)
        typical = values.new_tensor([feature.typical for feature in self.schema.features])
        return [replace(batch, **{part: values.where(values.isnan(), typical)})]
