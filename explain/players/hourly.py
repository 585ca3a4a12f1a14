"""ICU hours. The players are the variables and static features.

An estimate is explained in two parts that add up. The first takes the record to one with typical
values at the same hours, and is the effect of the *values*. The second goes on to the reference
record, and is the effect of *measuring*.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import cast

import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.task import last_step
from explain.attribution import Attribution
from explain.players.base import Players, differ
from zoo.encoders.hourly import HourlyEncoder

HOURS_AT_ONCE = 32


class HourlyPlayers(Players):
    steps_are = "hours"

    @cached_property
    def edited(self) -> Tensor:
        """[case, hour, variable] the cells in which record and baseline differ."""
        return differ(self.inputs.series, self.baselines.series)

    @cached_property
    def active(self) -> Tensor:
        return torch.cat([self.edited.any(1), differ(self.inputs.static, self.baselines.static)], 1)

    @cached_property
    def active_steps(self) -> Tensor:
        return self.edited.any(2) & (self.aspect == "value")

    def embed(self, batch: Batch) -> Tensor:
        """Only the last hour, if the model reads no other."""
        channels = super().embed(batch)
        return (
            channels
            if self.model.encoder.reads_history
            else last_step(channels, batch.lengths)[:, None]
        )

    @cached_property
    def lengths(self) -> Tensor:
        return (
            self.inputs.lengths
            if self.model.encoder.reads_history
            else self.inputs.lengths.clamp(max=1)
        )

    def from_slopes(self, slopes: Tensor, scale: str) -> Attribution:
        found = super().from_slopes(slopes, scale)
        if self.aspect == "value":
            _, hours, variables = self.edited.shape
            if not self.model.encoder.reads_history:
                last = torch.arange(hours, device=slopes.device) == self.inputs.lengths[:, None] - 1
                slopes = slopes * last[..., None]
            encoder, totals = cast(HourlyEncoder, self.model.encoder), found.features[:, :variables]
            found.cells = encoder.trace(self.inputs, self.baselines, slopes, totals)
        return found

    def keeping_steps(self, case: int, keep: Tensor) -> Tensor:
        hours = int(self.inputs.lengths[case])
        return self.run(case, keep, partial(self._with_hours, case), hours)

    def without_cells(self) -> Tensor | None:
        cells = self.ends.new_zeros(self.edited.shape)
        every_hour = torch.arange(cells.shape[1], device=cells.device)
        for case in self.active_steps.any(1).nonzero()[:, 0].tolist():
            for hours in self.active_steps[case].nonzero()[:, 0].split(HOURS_AT_ONCE):
                # Option 0 is the record, and option i has the i-th of these hours left out.
                keep = every_hour != torch.cat([hours.new_tensor([-1]), hours])[:, None]
                at, variable = self.edited[case, hours].nonzero().T
                one = torch.nn.functional.one_hot(variable, self.active.shape[1])
                without = self._choosing(
                    case, self._with_hours(case, keep), one * (at[:, None] + 1)
                )
                cells[case, hours[at], variable] = self.ends[case, 1] - without
        return cells if self.aspect == "value" else None

    def own_values(self, case: int) -> dict[int, float]:
        means = self.inputs.series[case].double().nanmean(0).float()
        return dict(enumerate(torch.cat([means, self.inputs.static[case]]).tolist()))

    def redrawn(self, case: int, values: Tensor, choices: Tensor) -> Tensor:
        return self._choosing(case, self.embed(self.options(case, values)), choices)

    def options(self, case: int, values: Tensor) -> Batch:
        """The record, then copies with each variable at one value, when it is measured or due."""
        record = self.inputs[[case]].until(self.inputs.lengths[[case]])
        measured, variables = ~record.series.isnan(), record.series.shape[2]
        usual = ~self.model.encoder.baselines(record)[1].series.isnan()
        usual[:, 0] = True
        when = torch.where(measured.any(1, keepdim=True), measured, usual)
        series = torch.cat(
            [record.series, torch.where(when, values[1:, None, :variables], torch.nan)]
        )
        return replace(record[[0] * len(values)], series=series, static=values[:, variables:])

    def _with_hours(self, case: int, keep: Tensor) -> Tensor:
        """[n, step, channel]"""
        hours, encoder = self.inputs.lengths[[case]], cast(HourlyEncoder, self.model.encoder)
        record, baseline = (side[[case]].until(hours) for side in (self.inputs, self.baselines))
        channels = encoder.with_hours(record, baseline, keep[:, : int(hours)])
        return channels if self.model.encoder.reads_history else channels[:, -1:]

    def _choosing(self, case: int, options: Tensor, choices: Tensor) -> Tensor:
        """[n] the target with each feature from the option that `choices` [n, feature] names."""
        owners = self.model.encoder.owners
        _, steps, width = options.shape
        # Whole channels are copied as rows, which is several times as fast as a gather by cell.
        rows = options.transpose(1, 2).reshape(-1, steps)
        channel = torch.arange(width, device=options.device)

        def mix(chosen: Tensor) -> Tensor:
            picked = rows.index_select(0, (chosen[:, owners] * width + channel).flatten())
            return picked.view(-1, width, steps).transpose(1, 2)

        return self.run(case, choices, mix, steps)
