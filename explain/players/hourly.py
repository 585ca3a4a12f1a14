"""ICU hours. The players are the variables and static features.

An estimate is explained in two parts that add up. The first takes the record to one with typical
values at the same hours, and is the effect of the *values*. The second goes on to the reference
record, and is the effect of *measuring*.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.task import last_step
from explain.players.base import Attribution, Contrast, Item, differ
from explain.wording import sentences
from zoo.encoders.hourly import HourlyEncoder

HOURS_AT_ONCE = 32


class HourlyContrast(Contrast):
    steps_are = "hours"
    reference = Contrast.reference + ", measured as often as in the median stay"

    @cached_property
    def edited(self) -> Tensor:
        """[case, hour, variable] the cells in which record and baseline differ."""
        return differ(self.batch.series, self.baseline.series)

    @cached_property
    def players(self) -> Tensor:
        return torch.cat([self.edited.any(1), differ(self.batch.static, self.baseline.static)], 1)

    @cached_property
    def step_players(self) -> Tensor:
        return self.edited.any(2) & (self.aspect == "value")

    def embed(self, batch: Batch) -> Tensor:
        """Only the last hour, if the model reads no other."""
        channels = super().embed(batch)
        return channels if self.model.reads_history else last_step(channels, batch.lengths)[:, None]

    @cached_property
    def lengths(self) -> Tensor:
        return self.batch.lengths if self.model.reads_history else self.batch.lengths.clamp(max=1)

    def from_slopes(self, slopes: Tensor, scale: str) -> Attribution:
        found = super().from_slopes(slopes, scale)
        if self.aspect == "value":
            _, hours, variables = self.edited.shape
            if not self.model.reads_history:
                last = torch.arange(hours, device=slopes.device) == self.batch.lengths[:, None] - 1
                slopes = slopes * last[..., None]
            encoder, totals = cast(HourlyEncoder, self.model.encoder), found.features[:, :variables]
            found.cells = encoder.trace(self.batch, self.baseline, slopes, totals)
        return found

    def keeping_steps(self, case: int, keep: Tensor) -> Tensor:
        hours = int(self.batch.lengths[case])
        return self.run(case, keep, partial(self._with_hours, case), hours)

    def without_cells(self) -> Tensor | None:
        cells = self.ends.new_zeros(self.edited.shape)
        every_hour = torch.arange(cells.shape[1], device=cells.device)
        for case in self.step_players.any(1).nonzero()[:, 0].tolist():
            for hours in self.step_players[case].nonzero()[:, 0].split(HOURS_AT_ONCE):
                # Option 0 is the record, and option i has the i-th of these hours left out.
                keep = every_hour != torch.cat([hours.new_tensor([-1]), hours])[:, None]
                at, variable = self.edited[case, hours].nonzero().T
                one = torch.nn.functional.one_hot(variable, self.players.shape[1])
                without = self._choosing(
                    case, self._with_hours(case, keep), one * (at[:, None] + 1)
                )
                cells[case, hours[at], variable] = self.ends[case, 1] - without
        return cells if self.aspect == "value" else None

    def own_values(self, case: int) -> dict[int, float]:
        means = self.batch.series[case].double().nanmean(0).float()
        return dict(enumerate(torch.cat([means, self.batch.static[case]]).tolist()))

    def redrawn(self, case: int, values: Tensor, choices: Tensor) -> Tensor:
        return self._choosing(case, self.embed(self.options(case, values)), choices)

    def options(self, case: int, values: Tensor) -> Batch:
        """The record, then copies with each variable at one value, when it is measured or due."""
        record = self.batch[[case]].until(self.batch.lengths[[case]])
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
        hours, encoder = self.batch.lengths[[case]], cast(HourlyEncoder, self.model.encoder)
        record, baseline = (side[[case]].until(hours) for side in (self.batch, self.baseline))
        channels = encoder.with_hours(record, baseline, keep[:, : int(hours)])
        return channels if self.model.reads_history else channels[:, -1:]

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

    def describe(self, case: int, player: int, found: Attribution) -> Item:
        if player >= self.edited.shape[2]:
            return super().describe(case, player, found)
        feature, amount = self.feature(case, player), float(found.features[case, player])
        sides = (self.batch.series, self.baseline.series, self.edited)
        values, baseline, edited = (side[case, :, player].cpu().numpy() for side in sides)
        since = self.question.since
        if self.aspect == "measuring":
            own, usual = (int((~np.isnan(side)).sum()) for side in (values, baseline))
            shown = f"measured in {own} h" if own else "not measured"
            phrase = sentences.measuring_phrase(feature, own, usual, since)
            return Item(feature, None, own, shown, amount, phrase)
        weights = None
        if found.cells is not None:
            weights = found.cells[case, :, player].cpu().numpy() * np.sign(amount)
        among = edited if edited.any() else ~np.isnan(values)
        hour = sentences.telling_hour(feature, values, among, weights)
        phrase = sentences.value_phrase(feature, values, baseline, hour, since)
        return Item(feature, None, values[hour], feature.show(values[hour]), amount, phrase)

    def condition(self, case: int, player: int, value: float) -> str:
        words = super().condition(case, player, value)
        if player >= self.edited.shape[2]:
            return words
        return "not measured" if np.isnan(value) else f"averaging {words}"

    def details(self, case: int, found: Attribution) -> Iterator[tuple[int | None, Item]]:
        if found.cells is not None:
            values, amounts = self.batch.series[case].T.cpu().numpy(), found.cells[case].T.tolist()
            for i, hour in np.argwhere(~np.isnan(values)).tolist():
                feature, value = self.feature(case, i), values[i, hour]
                yield i, Item(feature, hour, value, feature.show(value), amounts[i][hour])
        if found.steps is not None:
            for hour in self.step_players[case].nonzero()[:, 0].tolist():
                yield None, Item(None, hour, np.nan, "", float(found.steps[case, hour]))

    def about(self, case: int) -> dict[str, Any]:
        since = self.question.since
        if since is None:
            return super().about(case)
        earlier = self.batch[[case]].until(self.lengths.new_tensor([since + 1]))
        output = self.model.final(self.model.encoder(earlier), earlier.lengths)
        return {
            "baseline": f"the same stay with nothing new measured after hour {since}",
            "since": since,
            "earlier_estimate": float(self.target(output, torch.tensor([case]))),
        }
