"""Padded sequences of a user's own loader. The players are the features, over all their steps."""

from functools import cached_property

import torch
from torch import Tensor

from explain.attribution import Attribution
from explain.players.base import Players, differ


class SequencePlayers(Players):
    steps_are = "timesteps"

    @cached_property
    def edited(self) -> Tensor:
        """[case, step, feature]"""
        return differ(self.inputs.series, self.baselines.series)

    @cached_property
    def active(self) -> Tensor:
        return self.edited.any(1)

    @cached_property
    def active_steps(self) -> Tensor:
        return self.edited.any(2)

    def from_slopes(self, slopes: Tensor, scale: str) -> Attribution:
        cells = (slopes * (self.present - self.absent))[..., : self.edited.shape[2]]
        return Attribution(cells.sum(1), scale, cells=cells)

    def keeping_steps(self, case: int, keep: Tensor) -> Tensor:
        steps = int(self.lengths[case])
        absent, present = self.absent[case, :steps], self.present[case, :steps]
        return self.run(
            case, keep, lambda kept: present.where(kept[:, :steps, None], absent), steps
        )

    def own_values(self, case: int) -> dict[int, float]:
        return dict(enumerate(self.inputs.series[case].nanmean(0).tolist()))

    def redrawn(self, case: int, values: Tensor, choices: Tensor) -> Tensor:
        """A redrawn feature has one value at every step."""
        present = self.present[case, : int(self.lengths[case])]

        def mix(chosen: Tensor) -> Tensor:
            rest = 0, present.shape[1] - chosen.shape[1]
            drawn, own = (
                torch.nn.functional.pad(x, rest) for x in (values.gather(0, chosen), chosen)
            )
            return present.where(own[:, None] == 0, drawn[:, None])

        return self.run(case, choices, mix, len(present))
