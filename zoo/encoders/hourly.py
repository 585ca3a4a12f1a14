"""Hourly measurements -> channels, each derived from one variable's past alone.

Because no channel mixes variables, an explainer can swap whole variables between two embedded
records and get exactly what embedding the edited record would give.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError, suggest
from datamodules.core.schema import Schema
from zoo.encoders.base import Encoder
from zoo.encoders.scaling import Grades, NormalScores, StaticColumns

RECENT_HOURS = 12
FRESH_HOURS = 8


def _earlier(cells: Tensor, hours: int, before_admission: float = 0) -> Tensor:
    return nn.functional.pad(cells, (0, 0, hours, 0), value=before_admission)[:, : cells.shape[1]]


def _lately(cells: Tensor) -> Tensor:
    total = cells.cumsum(1)
    return total - _earlier(total, RECENT_HOURS)


class History:
    """When each variable was measured. Every tensor is [case, hour, variable]."""

    def __init__(self, series: Tensor) -> None:
        self.measured = ~series.isnan()
        self.hour = torch.arange(series.shape[1], device=series.device)[:, None]

    @cached_property
    def latest(self) -> Tensor:
        """The hour of the latest measurement, or 0 before the first."""
        return (self.measured * self.hour).cummax(1).values

    @cached_property
    def count(self) -> Tensor:
        return self.measured.cumsum(1, dtype=torch.float32)

    @cached_property
    def lately(self) -> Tensor:
        return _lately(self.measured.float())

    def last(self, cells: Tensor) -> Tensor:
        return cells.gather(1, self.latest.expand_as(cells))

    def extreme(self, cells: Tensor) -> Tensor:
        highest = cells.masked_fill(~self.measured, -torch.inf).cummax(1).values
        return highest.nan_to_num(neginf=0.0)

    def recent_extreme(self, cells: Tensor) -> Tensor:
        """The highest of the values that were the latest at some time in the last 12 h."""
        highest, reach = self.last(cells).masked_fill(self.count == 0, -torch.inf), 1
        while reach < RECENT_HOURS:
            step = min(reach, RECENT_HOURS - reach)
            highest, reach = highest.maximum(_earlier(highest, step, -torch.inf)), reach + step
        return highest.nan_to_num(neginf=0.0)

    def mean(self, cells: Tensor) -> Tensor:
        return cells.cumsum(1) / self.count.clamp(min=1)

    def trend(self, cells: Tensor) -> Tensor:
        """The least-squares slope for each day, shrunk where the values span only a few hours."""
        days = (self.hour * self.measured / 24).double()
        middle = self.mean(days)
        moment = (days * cells).cumsum(1) - middle * cells.double().cumsum(1)
        return (moment / (days.square().cumsum(1) - middle * days.cumsum(1) + 0.1)).to(cells)


SUMMARIES: dict[str, Callable[[Tensor, History], Tensor]] = {
    # Of the values. All are zero while every value is typical.
    "latest": lambda cells, h: h.last(cells),
    "first": lambda cells, h: (cells * (h.count == 1)).cumsum(1),
    "mean": lambda cells, h: h.mean(cells),
    "highest": lambda cells, h: h.extreme(cells),
    "lowest": lambda cells, h: -h.extreme(-cells),
    # Too high and too low are often both bad, which a model is slow to learn from few deaths.
    "deviation": lambda cells, h: h.last(cells).abs(),
    "mean_deviation": lambda cells, h: h.mean(cells.abs()),
    # Of the measuring. "freshness" halves every 6 h or so, and is 0 before the first measurement.
    "freshness": lambda _, h: torch.exp((h.latest - h.hour) / FRESH_HOURS) * (h.count > 0),
    "rate": lambda _, h: (h.count / (h.hour + 1)).sqrt(),
    # Of the last 12 h. With few values in them, the latest one stands in.
    "recent": lambda cells, h: (_lately(cells) + h.last(cells) / 2) / (h.lately + 0.5),
    "recent_rate": lambda _, h: (h.lately / RECENT_HOURS).sqrt(),
    "change": lambda cells, h: SUMMARIES["latest"](cells, h) - SUMMARIES["mean"](cells, h),
    "recent_highest": lambda cells, h: h.recent_extreme(cells),
    "recent_lowest": lambda cells, h: -h.recent_extreme(-cells),
    # Of the course: its slope, and how far each value lay from the mean until then.
    "trend": lambda cells, h: h.trend(cells),
    "spread": lambda cells, h: h.mean((cells - h.mean(cells)).abs() * h.measured),
}
FOR_OTHER_MODELS = tuple(SUMMARIES)[:9]
FOR_BOOSTED_TREES = tuple(name for name in SUMMARIES if name != "mean_deviation")
FOR_RECURRENT_MODELS = ("latest", "mean", "deviation", "mean_deviation", "freshness")


class HourlyEncoder(Encoder):
    """The chosen summaries of each variable, its latest SOFA points, and the static features."""

    cell_owners: Tensor
    graded: Tensor
    spare: Tensor

    def __init__(
        self,
        schema: Schema,
        reads_history: bool,
        summaries: Sequence[str] = (),
        variable_dropout: float = 0.25,
        measurement_dropout: float = 0.3,
    ) -> None:
        """Training hides whole variables and single measurements, but none that SOFA needs."""
        super().__init__(schema, reads_history)
        summaries = summaries or (FOR_RECURRENT_MODELS if reads_history else FOR_OTHER_MODELS)
        for name in summaries:
            if name not in SUMMARIES:
                raise InputError(f"encoder.summaries has no '{name}'. {suggest(name, SUMMARIES)}")
        self.summaries = list(summaries)
        needed = {name for concept in schema.task.concepts for name in concept.needs}
        spare = torch.tensor([feature.name not in needed for feature in schema.series])
        self.register_buffer("spare", spare, persistent=False)
        self.variable_dropout, self.measurement_dropout = variable_dropout, measurement_dropout
        variables = list(range(len(schema.series)))
        graded = [i for i in variables if schema.series[i].grades]
        self.scores = NormalScores(schema.series)
        self.grades = Grades([schema.series[i] for i in graded])
        self.static = StaticColumns(schema.static)
        static = [len(variables) + i for i in self.static.owners]
        owners = graded + variables * len(summaries) + static
        self.width = len(owners)
        self.names = [f"{schema.series[i].name}:points" for i in graded]
        self.names += [f"{feature.name}:{name}" for name in summaries for feature in schema.series]
        self.names += self.static.names
        for name, at in {
            "owners": owners,
            "cell_owners": graded + variables,
            "graded": graded,
        }.items():
            self.register_buffer(name, torch.tensor(at, dtype=torch.long), persistent=False)

    def axes(self) -> list[list[str]]:
        return [self.names, self.names[: len(self.graded)]]

    def forward(self, batch: Batch) -> Tensor:
        """[case, hour, channel]"""
        if self.training:
            lost = torch.rand_like(batch.series[:, :1]) < self.variable_dropout
            lost = lost | (torch.rand_like(batch.series) < self.measurement_dropout)
            batch = replace(batch, series=batch.series.masked_fill(lost & self.spare, torch.nan))
        return self._derive(self._cells(batch), batch)

    def _cells(self, batch: Batch) -> Tensor:
        series = batch.series
        return torch.cat([self.grades(series[..., self.graded]), self.scores(series)], dim=2)

    def _derive(self, cells: Tensor, batch: Batch) -> Tensor:
        """`batch` has a case for each of `cells`, or one that they all share."""
        history = History(batch.series)
        grades, scores = cells[..., : len(self.graded)], cells[..., len(self.graded) :]
        channels = [grades.gather(1, history.latest[..., self.graded].expand_as(grades))]
        channels += [SUMMARIES[name](scores, history) for name in self.summaries]
        channels.append(self.static(batch.static)[:, None])
        return torch.cat([each.expand(*cells.shape[:2], -1) for each in channels], dim=2)

    def with_hours(self, record: Batch, baseline: Batch, keep: Tensor) -> Tensor:
        """[n, hour, channel] of one record, with the baseline's values outside `keep` [n, hour].

        The two must be measured at the same hours, so that only the summaries are derived anew.
        """
        return self._derive(
            self._cells(baseline).lerp(self._cells(record), keep[..., None].float()), record
        )

    def baselines(self, batch: Batch, since: Tensor | None = None) -> list[Batch]:
        """Two edits of the record: first of its values, then also of when it was measured.

        The first has each value typical; the second is the reference stay, measured on the usual
        schedule. With `since` [case], only later hours change: in the first each new value repeats
        the last one known by then, and the second has no new measurement.
        """
        history = History(batch.series)
        series = self.schema.series
        typical = batch.series.new_tensor([feature.typical for feature in series])
        if since is None:
            every = batch.lengths.new_tensor([feature.every for feature in series])
            due = (every > 0) & (history.hour % every.clamp(min=1) == 0) & batch.valid[..., None]
            usual = self.typical_static(batch)
            plain, reference = (
                replace(batch, static=usual, series=torch.where(when, typical, torch.nan))
                for when in (history.measured, due)
            )
            return [plain, reference]
        new = history.measured & (history.hour > since[:, None, None])
        old = batch.series.masked_fill(new, torch.nan)
        known = old.gather(1, History(old).latest[:, -1:])
        unchanged = torch.where(new, torch.where(known.isnan(), typical, known), batch.series)
        return [replace(batch, series=unchanged), replace(batch, series=old)]

    def trace(self, batch: Batch, baseline: Batch, slopes: Tensor, totals: Tensor) -> Tensor:
        """Pass attributions of channels back to the measurements that they were derived from.

        `slopes` [case, hour, channel] are attributions per unit of a channel, `totals` [case,
        variable] their sums, and the result is [case, hour, variable]. The two records must be
        measured at the same hours. Each summary is linear along the line from typical values to
        the real ones, so one backward pass is exact for that baseline; for another, what a
        running extreme leaves over goes to the latest measurement.
        """
        cells = self._cells(batch).requires_grad_()
        with torch.enable_grad():
            (per_cell,) = torch.autograd.grad(self._derive(cells, batch), cells, slopes)
        shares = per_cell * (cells.detach() - self._cells(baseline))
        traced = torch.zeros_like(batch.series).index_add_(2, self.cell_owners, shares)
        latest = History(batch.series).latest[:, -1:]
        return traced.scatter_add_(1, latest, (totals - traced.sum(1))[:, None])
