"""What an attribution is about: a record, a baseline, and the players that separate them.

An estimate is explained in two parts that add up. The first takes the record to one with typical
values at the same hours, and is the effect of the *values*. The second goes on to the reference
record, and is the effect of *measuring*. Every record in between is one that a user could make by
editing their file.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from datamodules.batch import Batch
from zoo.model import Model, Output, last_step

Aspect = Literal["value", "measuring"]
CPU_CHUNK_STEPS = 8192
"""Steps evaluated at once: few enough to stay in the processor's cache."""
GPU_CHUNK_STEPS = 1 << 18


@dataclass(frozen=True)
class Target:
    """The number that is explained: a class's probability, or a concept."""

    classes: Tensor
    """[case]"""
    concept: int | None = None

    @property
    def scale(self) -> str:
        return "probability" if self.concept is None else "SOFA points"

    def __call__(self, output: Output, cases: Tensor) -> Tensor:
        if self.concept is None:
            return output.probabilities.gather(1, self.classes[cases, None])[:, 0]
        assert output.concepts is not None
        return output.concepts[:, self.concept]


@dataclass
class Contrast:
    """`batch` against `baseline`, at each case's last step. The players are the features."""

    model: Model
    target: Target
    aspect: Aspect
    batch: Batch
    baseline: Batch

    def embed(self, batch: Batch) -> Tensor:
        """[case, step, channel], with only the last step if the model reads no other."""
        channels: Tensor = self.model.encoder(batch)
        return channels if self.model.reads_history else last_step(channels, batch.lengths)[:, None]

    @cached_property
    def lengths(self) -> Tensor:
        """The steps of each embedded case."""
        return self.batch.lengths if self.model.reads_history else self.batch.lengths.clamp(max=1)

    @cached_property
    def present(self) -> Tensor:
        return self.embed(self.batch)

    @cached_property
    def absent(self) -> Tensor:
        return self.embed(self.baseline)

    @cached_property
    def ends(self) -> Tensor:
        """[case, (baseline, record)] the target's values."""
        cases = torch.arange(len(self.batch), device=self.model.device)
        sides = (self.evaluate(side, self.lengths, cases) for side in (self.absent, self.present))
        return torch.stack(list(sides), dim=1)

    @cached_property
    def edited(self) -> Tensor:
        """[case, step, series feature] the cells in which record and baseline differ."""
        return _differ(self.batch.series, self.baseline.series)

    @cached_property
    def players(self) -> Tensor:
        """[case, feature] the features that differ. The others cannot matter."""
        return torch.cat([self.edited.any(1), _differ(self.batch.static, self.baseline.static)], 1)

    def evaluate(self, channels: Tensor, lengths: Tensor, cases: Tensor) -> Tensor:
        return self.target(self.model.final(channels, lengths), cases)

    def rows_per_chunk(self, steps: int) -> int:
        budget = CPU_CHUNK_STEPS if self.model.device.type == "cpu" else GPU_CHUNK_STEPS
        return max(1, budget // max(steps, 4))

    def keeping(self, case: int, keep: Tensor) -> Tensor:
        """[n] the target with only the features in `keep` [n, feature] as in the record."""
        steps, owners = int(self.lengths[case]), self.model.encoder.owners
        absent, present = self.absent[case, :steps], self.present[case, :steps]
        return self._run(case, keep, lambda k: absent.lerp(present, k[:, None, owners].float()))

    def choosing(self, case: int, options: Tensor, choices: Tensor) -> Tensor:
        """[n] the target with each feature from the embedded option that `choices` names.

        `options` is [option, step, channel] and `choices` is [n, feature].
        """
        _, steps, width = options.shape
        owners = self.model.encoder.owners
        # Whole channels are copied as rows, which is several times as fast as a gather by cell.
        rows = options.transpose(1, 2).reshape(-1, steps)
        channel = torch.arange(width, device=options.device)

        def mix(chosen: Tensor) -> Tensor:
            picked = rows.index_select(0, (chosen[:, owners] * width + channel).flatten())
            return picked.view(-1, width, steps).transpose(1, 2)

        return self._run(case, choices, mix)

    def with_steps(self, case: int, keep: Tensor) -> Batch:
        """Copies of a case with the baseline's series outside the steps in `keep` [n, step]."""
        record = self.batch[[case] * len(keep)].until(self.batch.lengths[[case]].expand(len(keep)))
        steps = record.series.shape[1]
        other = self.baseline.series[case, :steps]
        record.series = torch.where(keep[:, :steps, None], record.series, other)
        return record

    def keeping_steps(self, case: int, keep: Tensor) -> Tensor:
        return self._run(case, keep, lambda k: self.embed(self.with_steps(case, k)), raw=True)

    def by_feature(self, amounts: Tensor) -> Tensor:
        """[case, channel] -> [case, feature]"""
        totals = amounts.new_zeros(self.players.shape)
        return totals.index_add_(1, self.model.encoder.owners, amounts) * self.players

    def from_slopes(self, slopes: Tensor) -> tuple[Tensor, Tensor | None]:
        """Attributions by feature and by cell, from those per unit of each embedded channel."""
        features = self.by_feature((slopes * (self.present - self.absent)).sum(1))
        if self.aspect == "measuring":
            return features, None
        if not self.model.reads_history:
            steps = torch.arange(self.batch.series.shape[1], device=slopes.device)
            slopes = slopes * (steps == self.batch.lengths[:, None] - 1)[..., None]
        totals = features[:, : self.batch.series.shape[2]]
        cells = self.model.encoder.trace(self.batch, self.baseline, slopes, totals)
        return features, cells

    def _run(
        self, case: int, plans: Tensor, build: Callable[[Tensor], Tensor], raw: bool = False
    ) -> Tensor:
        steps = int((self.batch.lengths if raw else self.lengths)[case])
        outputs = []
        for chunk in plans.to(self.model.device).split(self.rows_per_chunk(steps)):
            cases = self.lengths.new_full((len(chunk),), case)
            outputs.append(self.evaluate(build(chunk), self.lengths[cases], cases))
        return torch.cat(outputs)


@dataclass
class Attribution:
    """One method's account of one contrast."""

    features: Tensor
    """[case, feature]"""
    scale: str
    cells: Tensor | None = None
    """[case, step, series feature]"""
    steps: Tensor | None = None
    """[case, step], where hours were scored as players of their own."""
    total: Tensor | None = None
    """[case] what the attributions should add up to, where the method promises it."""
    quality: dict[str, Tensor] = field(default_factory=dict)
    """[case] figures of the method's own, such as a surrogate's fit."""
    conditions: list[list[str]] | None = None
    """[case][feature] what is attributed, if it is a range and not the value itself."""


def contrasts(model: Model, batch: Batch, target: Target, since: Tensor | None) -> list[Contrast]:
    plain, reference = model.encoder.baselines(batch, since)
    return [
        Contrast(model, target, "value", batch, plain),
        Contrast(model, target, "measuring", plain, reference),
    ]


def _differ(first: Tensor, second: Tensor) -> Tensor:
    return (first != second) & ~(first.isnan() & second.isnan())
