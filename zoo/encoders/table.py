"""A table's row -> channels: standard scores, flags for missing numbers, one-hot categories."""

from dataclasses import replace

import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.schema import Schema
from zoo.encoders.base import Encoder
from zoo.encoders.scaling import StaticColumns


class TableEncoder(Encoder):
    example_steps = 1

    def __init__(self, schema: Schema, reads_history: bool = False) -> None:
        super().__init__(schema, reads_history)
        self.static = StaticColumns(schema.static, standard=True)
        self.width, self.names = len(self.static.owners), self.static.names
        self.register_buffer("owners", torch.tensor(self.static.owners), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        """[case, 1, channel]"""
        return self.static(batch.static)[:, None]

    def baselines(self, batch: Batch, since: Tensor | None = None) -> list[Batch]:
        return [replace(batch, static=self.typical_static(batch))]
