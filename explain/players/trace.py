"""Traces. The players are the activities, or else the events, and then the case attributes.

Leaving out deletes events, as one would from the file. A gradient cannot follow a deletion, so
gradient methods go from the trace to one of as many blank events.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.schema import Feature
from explain.players.base import Attribution, Contrast, Item, differ

FULLY_SAMPLED_EVENTS = 2000
"""A longer trace gets fewer samples in proportion, down to the few that each player needs."""
FEWEST_AT_ONCE = 4
"""An LSTM runs so many long traces in hardly more time than one."""


class TraceContrast(Contrast):
    steps_are = "events"
    reference = (
        "a case with no events (for ig and lrp, with blank ones) and the training cohort's median "
        "or commonest attributes"
    )

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return (*(self.model.schema.series[0].categories or ()), "an activity not seen in training")

    @cached_property
    def _activity(self) -> Tensor:
        """[case, event] a position in `_names`."""
        codes = self.batch.series[..., 0]
        return torch.where(codes >= 0, codes, len(self._names) - 1).long()

    @cached_property
    def _group(self) -> Tensor:
        """[case, event] each event's player."""
        position = torch.arange(self._activity.shape[1], device=self.model.device)
        return position.expand_as(self._activity) if self.question.by_event else self._activity

    @cached_property
    def _groups(self) -> int:
        return self._group.shape[1] if self.question.by_event else len(self._names)

    def _by_group(self, amounts: Tensor) -> Tensor:
        return amounts.new_zeros((len(amounts), self._groups)).scatter_add_(1, self._group, amounts)

    @cached_property
    def players(self) -> Tensor:
        attributes = differ(self.batch.static, self.baseline.static)
        return torch.cat([self._by_group(self.batch.valid.float()) > 0, attributes], dim=1)

    @cached_property
    def step_players(self) -> Tensor:
        return self.batch.valid & (not self.question.by_event)

    def feature(self, case: int, player: int) -> Feature:
        if player >= self._groups:
            return self.model.schema.static[player - self._groups]
        name = self._names[int(self._activity[case, player]) if self.question.by_event else player]
        return Feature(name, f"“{name}”", categories=("left out", "present"), ranks=(0.5, 0.5))

    def from_slopes(self, slopes: Tensor, scale: str) -> Attribution:
        amounts, series = slopes * (self.present - self.absent), len(self.model.schema.series)
        steps = amounts[..., self.model.encoder.owners < series].sum(2) * self.batch.valid
        features = torch.cat(
            [self._by_group(steps), self.by_feature(amounts.sum(1))[:, series:]], 1
        )
        return Attribution(features, scale, steps=None if self.question.by_event else steps)

    @cached_property
    def ends(self) -> Tensor:
        nobody = torch.zeros_like(self.players[:1])
        empty = torch.cat([self.keeping(case, nobody) for case in range(len(self.batch))])
        return torch.stack([empty, self.embedded_ends[:, 1]], dim=1)

    def keeping(self, case: int, keep: Tensor) -> Tensor:
        keep, own, usual = keep.to(self.model.device), self.batch.static, self.baseline.static
        static = torch.where(keep[:, self._groups :], own[case], usual[case])
        return self._play(case, keep[:, self._group[case, : self.lengths[case]]], static)

    def keeping_steps(self, case: int, keep: Tensor) -> Tensor:
        static = self.batch.static[case].expand(len(keep), -1)
        return self._play(case, keep[:, : self.lengths[case]], static)

    def own_values(self, case: int) -> dict[int, float]:
        present = dict.fromkeys(self.players[case, : self._groups].nonzero()[:, 0].tolist(), 1.0)
        return present | dict(enumerate(self.batch.static[case].tolist(), self._groups))

    def redrawn(self, case: int, values: Tensor, choices: Tensor) -> Tensor:
        groups, group = self._group[case, : self.lengths[case]].unique(return_inverse=True)
        static = values.gather(0, choices)[:, len(groups) :]
        return self._play(case, choices[:, group] == 0, static)

    def affordable(self, case: int, samples: int) -> int:
        return samples * FULLY_SAMPLED_EVENTS // max(int(self.lengths[case]), FULLY_SAMPLED_EVENTS)

    def _play(self, case: int, events: Tensor, static: Tensor) -> Tensor:
        """[n] the target of traces with only the `events` [n, event], in chunks of like length."""
        lengths, outputs = events.sum(1), self.batch.static.new_empty(len(events))
        rest = lengths.argsort(descending=True, stable=True)
        while len(rest):
            longest = max(int(lengths[rest[0]]), 1)
            size = max(self.rows_per_chunk(longest), FEWEST_AT_ONCE)
            rows, rest = rest[:size], rest[size:]
            kept, source = events[rows].byte().sort(dim=1, descending=True, stable=True)
            series = self.batch.series[case][source[:, :longest]]
            series.masked_fill_(kept[:, :longest, None] == 0, torch.nan)
            traces = Batch(rows, static[rows], series, lengths[rows].clamp(min=1))
            outputs[rows] = self.evaluate(self.embed(traces), traces.lengths, rows * 0 + case)
        return outputs

    def describe(self, case: int, player: int, found: Attribution) -> Item:
        if player >= self._groups:
            return super().describe(case, player, found)
        feature, amount = self.feature(case, player), float(found.features[case, player])
        events = (self._group[case, : self.lengths[case]] == player).nonzero()[:, 0].tolist()
        shown = f"{len(events)} times" if len(events) > 1 else "once"
        where = f"{shown}, first as" if len(events) > 1 else "as"
        phrase = f"{feature.label} ({where} event {events[0]})"
        return Item(
            feature, player if self.question.by_event else None, len(events), shown, amount, phrase
        )

    def details(self, case: int, found: Attribution) -> Iterator[tuple[int | None, Item]]:
        if found.steps is not None:
            amounts = found.steps[case].tolist()
            for step, player in enumerate(self._group[case, : self.lengths[case]].tolist()):
                yield player, Item(self.feature(case, player), step, np.nan, "", amounts[step])

    def about(self, case: int) -> dict[str, Any]:
        trace = [self._names[code] for code in self._activity[case, : self.lengths[case]].tolist()]
        return super().about(case) | {"trace": trace}
