"""Traces. The players are the activities, or else the events, and then the case attributes.

Leaving out deletes events, as one would from the file. A gradient cannot follow a deletion, so
gradient methods go from the trace to one of as many blank events.
"""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.schema import Feature
from explain.attribution import Attribution
from explain.players.base import Players, differ

FULLY_SAMPLED_EVENTS = 2000
"""A longer trace gets fewer samples in proportion, down to the few that each player needs."""
FEWEST_AT_ONCE = 4
"""An LSTM runs so many long traces in hardly more time than one."""


class TracePlayers(Players):
    steps_are = "events"

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*(self.model.schema.series[0].categories or ()), "an activity not seen in training")

    @cached_property
    def activity(self) -> Tensor:
        """[case, event] a position in `_names`."""
        codes = self.inputs.series[..., 0]
        return torch.where(codes >= 0, codes, len(self.names) - 1).long()

    @cached_property
    def group(self) -> Tensor:
        """[case, event] each event's player."""
        position = torch.arange(self.activity.shape[1], device=self.model.device)
        return position.expand_as(self.activity) if self.question.by_event else self.activity

    @cached_property
    def groups(self) -> int:
        return self.group.shape[1] if self.question.by_event else len(self.names)

    def _by_group(self, amounts: Tensor) -> Tensor:
        return amounts.new_zeros((len(amounts), self.groups)).scatter_add_(1, self.group, amounts)

    @cached_property
    def active(self) -> Tensor:
        attributes = differ(self.inputs.static, self.baselines.static)
        return torch.cat([self._by_group(self.inputs.valid.float()) > 0, attributes], dim=1)

    @cached_property
    def active_steps(self) -> Tensor:
        return self.inputs.valid & (not self.question.by_event)

    def feature(self, case: int, player: int) -> Feature:
        if player >= self.groups:
            return self.model.schema.static[player - self.groups]
        name = self.names[int(self.activity[case, player]) if self.question.by_event else player]
        return Feature(name, f"“{name}”", categories=("left out", "present"), ranks=(0.5, 0.5))

    def from_slopes(self, slopes: Tensor, scale: str) -> Attribution:
        amounts, series = slopes * (self.present - self.absent), len(self.model.schema.series)
        steps = amounts[..., self.model.encoder.owners < series].sum(2) * self.inputs.valid
        features = torch.cat(
            [self._by_group(steps), self.by_feature(amounts.sum(1))[:, series:]], 1
        )
        return Attribution(features, scale, steps=None if self.question.by_event else steps)

    @cached_property
    def ends(self) -> Tensor:
        nobody = torch.zeros_like(self.active[:1])
        empty = torch.cat([self.keeping(case, nobody) for case in range(len(self.inputs))])
        return torch.stack([empty, self.embedded_ends[:, 1]], dim=1)

    def completed(self, found: Attribution) -> Attribution:
        """What so many blank events add to none is shared equally among the events."""
        each = (self.embedded_ends[:, 0] - self.ends[:, 0]) / self.lengths
        shares = each[:, None] * self.inputs.valid
        found.features[:, : self.groups] += self._by_group(shares)
        return replace(found, steps=None if found.steps is None else found.steps + shares)

    def keeping(self, case: int, keep: Tensor) -> Tensor:
        keep, own, usual = keep.to(self.model.device), self.inputs.static, self.baselines.static
        static = torch.where(keep[:, self.groups :], own[case], usual[case])
        return self._play(case, keep[:, self.group[case, : self.lengths[case]]], static)

    def keeping_steps(self, case: int, keep: Tensor) -> Tensor:
        static = self.inputs.static[case].expand(len(keep), -1)
        return self._play(case, keep[:, : self.lengths[case]], static)

    def own_values(self, case: int) -> dict[int, float]:
        present = dict.fromkeys(self.active[case, : self.groups].nonzero()[:, 0].tolist(), 1.0)
        return present | dict(enumerate(self.inputs.static[case].tolist(), self.groups))

    def redrawn(self, case: int, values: Tensor, choices: Tensor) -> Tensor:
        groups, group = self.group[case, : self.lengths[case]].unique(return_inverse=True)
        static = values.gather(0, choices)[:, len(groups) :]
        return self._play(case, choices[:, group] == 0, static)

    def affordable(self, case: int, samples: int) -> int:
        return samples * FULLY_SAMPLED_EVENTS // max(int(self.lengths[case]), FULLY_SAMPLED_EVENTS)

    def _play(self, case: int, events: Tensor, static: Tensor) -> Tensor:
        """[n] the target of traces with only the `events` [n, event], in chunks of like length."""
        lengths, outputs = events.sum(1), self.inputs.static.new_empty(len(events))
        rest = lengths.argsort(descending=True, stable=True)
        while len(rest):
            longest = max(int(lengths[rest[0]]), 1)
            size = max(self.rows_per_chunk(longest), FEWEST_AT_ONCE)
            rows, rest = rest[:size], rest[size:]
            kept, source = events[rows].byte().sort(dim=1, descending=True, stable=True)
            series = self.inputs.series[case][source[:, :longest]]
            series.masked_fill_(kept[:, :longest, None] == 0, torch.nan)
            traces = Batch(rows, static[rows], series, lengths[rows].clamp(min=1))
            outputs[rows] = self.forward(self.embed(traces), traces.lengths, rows * 0 + case)
        return outputs
