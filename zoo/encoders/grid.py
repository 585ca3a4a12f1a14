"""EEG windows and images, as pictures of [case, colour, row, column].

An EEG window has one colour and a row for each channel. No layer mixes its rows, so the same
filters read every channel, and a finding keeps both its channel and its time.
"""

from dataclasses import replace
from math import prod
from typing import cast

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.schema import Schema
from datamodules.core.task import GridTask
from zoo.encoders.base import Encoder


class GridEncoder(Encoder):
    """Cells in standard deviations from the reference: a flat line, or an even grey."""

    def __init__(
        self, schema: Schema, reads_history: bool = True, jitter: float = 1.0, flip: bool = True
    ) -> None:
        """Training moves and rescales cases by `jitter`, and may `flip` them or their polarity."""
        super().__init__(schema, reads_history)
        self.jitter, self.flip, self.task = jitter, flip, cast(GridTask, schema.task)
        self.typical, self.spread = schema.series[0].typical, schema.series[0].spread
        self.is_signal, self.width = bool(self.task.rate), len(schema.series)
        self.example_steps = prod(self.task.grid)
        self.names = [feature.name for feature in schema.series]
        self.colours = 1 if self.is_signal else self.width
        self.damps = True
        """Past a few deviations, sizes are damped. A pretrained network needs them as they are."""
        self.register_buffer("owners", torch.arange(self.width), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        """[case, sample or pixel, channel or colour]"""
        halves = ((batch.series - self.typical) / (2 * self.spread)).nan_to_num()
        return 2 * (halves.asinh() if self.damps else halves)

    def baselines(self, batch: Batch, since: Tensor | None = None) -> list[Batch]:
        return [replace(batch, series=torch.full_like(batch.series, self.typical))]

    def picture(self, cells: Tensor) -> Tensor:
        """[case, step, series feature] -> [case, colour, row, column]"""
        planes = cells.transpose(1, 2)
        return planes[:, None] if self.is_signal else planes.unflatten(2, self.task.grid)

    def cells(self, pictures: Tensor) -> Tensor:
        return (pictures[:, 0] if self.is_signal else pictures.flatten(2)).transpose(1, 2)

    def marked(self, batch: Batch) -> Tensor | None:
        """[case, row, column]"""
        if batch.marks is None:
            return None
        return self.picture(batch.marks.expand_as(batch.series)).any(1)

    def augment(self, batch: Batch) -> Batch:
        """Marks move with what they mark."""
        if not self.jitter and not self.is_signal:
            return self._mirrored(batch) if self.flip else batch
        marks = (
            batch.series[..., :0] if batch.marks is None else batch.marks.expand_as(batch.series)
        )
        both = torch.cat([batch.series - self.typical, marks.float()], dim=2)
        lots = 2 * torch.rand((7, len(batch), 1, 1), device=both.device) - 1
        side, lots = lots[0].sign() if self.flip else lots[0].sign() ** 2, lots[1:] * self.jitter
        if self.is_signal:
            both = both.roll(int(torch.randint(both.shape[1], ())) * bool(self.jitter), 1)
            series = both[..., : self.width] * side * (0.2 * lots[0]).exp()
        else:
            both = self.cells(_moved(self.picture(both), side, lots[2:]))
            series = both[..., : self.width] * (0.15 * lots[0]).exp() + 0.2 * self.spread * lots[1]
        moved = None if batch.marks is None else both[..., self.width :] > 0.5
        return replace(batch, series=series + self.typical, marks=moved)

    def _mirrored(self, batch: Batch) -> Batch:
        """With no interpolation, so that a pretrained network knows the images again."""
        chosen = torch.rand(len(batch), device=batch.series.device) < 0.5

        def turned(cells: Tensor) -> Tensor:
            cells = cells.clone()
            cells[chosen] = cells[chosen].unflatten(1, self.task.grid).flip(2).flatten(1, 2)
            return cells

        marks = None if batch.marks is None else turned(batch.marks)
        return replace(batch, series=turned(batch.series), marks=marks)


def _moved(pictures: Tensor, side: Tensor, lots: Tensor) -> Tensor:
    zoom, turn = (0.1 * lots[0]).exp(), 0.1 * lots[1]
    across = [side * zoom * turn.cos(), -zoom * turn.sin(), 0.075 * lots[2]]
    down = [side * zoom * turn.sin(), zoom * turn.cos(), 0.075 * lots[3]]
    theta = torch.cat([torch.cat(across, 2), torch.cat(down, 2)], 1)
    grid = nn.functional.affine_grid(theta, list(pictures.shape), align_corners=False)
    return nn.functional.grid_sample(pictures, grid, "bilinear", "reflection", align_corners=False)
