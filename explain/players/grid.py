"""EEG windows and images. A player is a tile: one second of one channel, or a square patch.

Leaving one out flattens it to the reference: a flat line, or an even grey.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import cast

import torch
from torch import Tensor, nn

from datamodules.core.schema import Feature
from explain.attribution import Attribution
from explain.checks import marks
from explain.players.base import Players
from zoo.encoders.grid import GridEncoder

PATCHES = 8
"""Along each side of an image, unless that leaves a patch under four pixels."""
BLUR_SECONDS, BLUR_SHARE = 0.15, 1 / 28
"""Single samples and pixels are noise to the eye, so heat is smoothed over about so much."""
SLIVER_SECONDS = 0.5
"""So little of a seizure, at a window's edge, is within the error of any mark."""
REGIONS = (
    ("upper left", "top", "upper right"),
    ("left", "centre", "right"),
    ("lower left", "bottom", "lower right"),
)


class GridPlayers(Players):
    @property
    def encoder(self) -> GridEncoder:
        return cast(GridEncoder, self.model.encoder)

    @cached_property
    def pictures(self) -> Tensor:
        return self.encoder.picture(self.present)

    @cached_property
    def _axes(self) -> tuple[Tensor, Tensor]:
        """The tile's row of each row of the picture, and its column of each column."""
        rate, (rows, columns) = self.encoder.task.rate, self.pictures.shape[2:]
        down, across = (torch.arange(n, device=self.model.device) for n in (rows, columns))
        if rate:
            return down, (across / rate).long().clamp(max=max(round(columns / rate) - 1, 0))
        count = min(PATCHES, rows // 4)
        return down * count // rows, across * count // columns

    @cached_property
    def across(self) -> int:
        return int(self._axes[1][-1]) + 1

    @cached_property
    def tiles(self) -> Tensor:
        """[row, column] each cell's player."""
        return self._axes[0][:, None] * self.across + self._axes[1]

    def by_tile(self, heat: Tensor) -> Tensor:
        totals = heat.new_zeros((len(heat), int(self.tiles[-1, -1]) + 1))
        return totals.index_add_(1, self.tiles.flatten(), heat.flatten(1))

    @cached_property
    def active(self) -> Tensor:
        return self.by_tile(self.pictures.abs().sum(1)) > 0

    def feature(self, case: int, player: int) -> Feature:
        row, column = divmod(player, self.across)
        name = f"patch {row},{column}"
        label = REGIONS[int(3 * (row + 0.5) / self.across) % 3][
            int(3 * (column + 0.5) / self.across)
        ]
        if self.encoder.is_signal:
            name = label = self.model.schema.series[row].name
        return Feature(name, label, categories=("left out", "present"), ranks=(0.5, 0.5))

    def from_heat(self, heat: Tensor, scale: str) -> Attribution:
        """From [case, row, column] amounts, or from a coarser map whose sum is kept."""
        fine = nn.functional.interpolate(heat[:, None], self.tiles.shape, mode="nearest-exact")[
            :, 0
        ]
        cell = torch.arange(heat[0].numel(), device=heat.device).view_as(heat[0]).float()
        source = nn.functional.interpolate(cell[None, None], self.tiles.shape, mode="nearest-exact")
        source = source[0, 0].long()
        fine = fine / source.flatten().bincount()[source]
        return Attribution(self.by_tile(fine), scale, heat=self._blurred(fine))

    def from_slopes(self, slopes: Tensor, scale: str) -> Attribution:
        return self.from_heat(
            self.encoder.picture(slopes * (self.present - self.absent)).sum(1), scale
        )

    def _blurred(self, heat: Tensor) -> Tensor:
        rate = self.encoder.task.rate
        width = rate * BLUR_SECONDS or heat.shape[2] * BLUR_SHARE
        for axis in (2,) if rate else (1, 2):
            reach = int(2.5 * width)
            kernel = (-0.5 * (torch.arange(-reach, reach + 1).to(heat) / width) ** 2).softmax(0)
            lines = heat.transpose(axis, 2)
            smooth = torch.conv1d(lines.flatten(0, 1)[:, None], kernel[None, None], padding=reach)
            heat = smooth.view(lines.shape).transpose(axis, 2)
        return heat

    def heat(self, case: int, found: Attribution) -> Tensor:
        """[row, column] as it is drawn and compared with the marks."""
        return found.features[case][self.tiles] if found.heat is None else found.heat[case]

    @cached_property
    def leaning(self) -> Tensor:
        """[case] -1 where the explained class is not the predicted one, and else 1."""
        predicted = self.model.outcome.decide(
            self.model.forward_last(self.present, self.lengths).probabilities
        )
        return torch.where(predicted == self.forward.target, 1.0, -1.0)

    def keeping(self, case: int, keep: Tensor) -> Tensor:
        def blend(kept: Tensor) -> Tensor:
            return self.present[case] * self.encoder.cells(kept[:, None, self.tiles])

        return self.run(case, keep, blend, self.present.shape[1])

    def rows_per_chunk(self, steps: int) -> int:
        return super().rows_per_chunk(self.tiles.numel() // 8)

    @property
    def random_rankings(self) -> int:
        """Each takes ten passes through a pretrained network, which more cases would use better."""
        return 2 if getattr(self.model, "trunk", None) else super().random_rankings

    def own_values(self, case: int) -> dict[int, float]:
        return dict.fromkeys(range(self.active.shape[1]), 1.0)

    def redrawn(self, case: int, values: Tensor, choices: Tensor) -> Tensor:
        return self.keeping(case, choices == 0)

    def own_checks(self, case: int, found: Attribution) -> Iterator[tuple[str, str, float]]:
        """A mark is compared with the evidence for the predicted class."""
        marked, sliver = (
            self.encoder.marked(self.inputs),
            SLIVER_SECONDS * self.encoder.task.rate,
        )
        if marked is not None and marked[case].any(0).sum() > sliver:
            evidence = self.heat(case, found) * self.leaning[case]
            for check, value in marks.agreement(evidence, marked[case]).items():
                yield "marks", check, value
