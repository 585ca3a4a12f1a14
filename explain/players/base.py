"""Inputs, baselines, and the players that separate them.

This is all that a method sees. `Players` itself serves static features, and so tables; each other
kind of data extends it. Every record between the two ends is one that a user could make by editing
their file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.schema import Feature
from explain.attribution import Attribution
from explain.forward import ForwardFunc
from explain.question import Question
from zoo.core.model import Model

type Aspect = Literal["value", "measuring"]
CPU_CHUNK_STEPS = 8192
"""Steps evaluated at once: few enough to stay in the processor's cache."""
GPU_CHUNK_STEPS = 1 << 18


@dataclass
class Players:
    """`inputs` against `baselines`, at each case's last step."""

    forward: ForwardFunc
    question: Question
    aspect: Aspect
    inputs: Batch
    baselines: Batch

    steps_are: ClassVar[str] = "steps"

    @property
    def model(self) -> Model:
        return self.forward.model

    # Who plays.

    @cached_property
    def active(self) -> Tensor:
        """[case, player] those that differ from the baseline. The others cannot matter."""
        return differ(self.inputs.static, self.baselines.static)

    @cached_property
    def active_steps(self) -> Tensor:
        """[case, step] the hours or events that can be left out by themselves."""
        return torch.zeros_like(self.inputs.valid)

    def feature(self, case: int, player: int) -> Feature:
        return self.model.schema.features[player]

    # For gradients: the two ends, embedded.

    def embed(self, batch: Batch) -> Tensor:
        """[case, step, channel]"""
        channels: Tensor = self.model.encoder(batch)
        return channels

    @cached_property
    def lengths(self) -> Tensor:
        """The steps of each embedded case."""
        return self.inputs.lengths

    @cached_property
    def present(self) -> Tensor:
        return self.embed(self.inputs)

    @cached_property
    def absent(self) -> Tensor:
        return self.embed(self.baselines)

    @cached_property
    def embedded_ends(self) -> Tensor:
        """[case, (absent, present)] the target's values."""
        cases = torch.arange(len(self.inputs), device=self.model.device)
        sides = (self.forward(side, self.lengths, cases) for side in (self.absent, self.present))
        return torch.stack(list(sides), dim=1)

    def by_feature(self, amounts: Tensor) -> Tensor:
        """[case, channel] -> [case, feature]"""
        totals = amounts.new_zeros((len(amounts), len(self.model.schema.features)))
        return totals.index_add_(1, self.model.encoder.owners, amounts)

    def from_slopes(self, slopes: Tensor, scale: str) -> Attribution:
        """From attributions per unit of each embedded channel."""
        return Attribution(self.by_feature((slopes * (self.present - self.absent)).sum(1)), scale)

    def completed(self, found: Attribution) -> Attribution:
        """Attributions that add up from the embedded baseline, made to add up from `ends`."""
        return found

    # For perturbations: records in between.

    @cached_property
    def ends(self) -> Tensor:
        """[case, (none, all)] the target with no player and with every player."""
        return self.embedded_ends

    def keeping(self, case: int, keep: Tensor) -> Tensor:
        """[n] the target with only the players in `keep` [n, player] as in the record."""
        steps, owners = int(self.lengths[case]), self.model.encoder.owners
        absent, present = self.absent[case, :steps], self.present[case, :steps]

        def blend(kept: Tensor) -> Tensor:
            return absent.lerp(present, kept[:, None, owners].float())

        start, count = self.model.project(absent[None]), keep.shape[1]
        if start.shape[2] == absent.shape[1] or len(keep) < 2 * count:
            return self.run(case, keep, blend, steps)
        # The lift is affine, so each player adds its own change to it, whoever else is kept.
        changes = (
            self.model.project(blend(torch.eye(count, device=start.device))) - start
        ).flatten(1)
        outputs = []
        for kept in keep.to(start).split(self.rows_per_chunk(steps)):
            projected = torch.addmm(start.flatten(1), kept, changes).view(-1, *start.shape[1:])
            cases = self.lengths.new_full((len(kept),), case)
            last = absent[-1].lerp(present[-1], kept[:, owners])
            outputs.append(self.forward.projected(projected, last, self.lengths[cases], cases))
        return torch.cat(outputs)

    def keeping_steps(self, case: int, keep: Tensor) -> Tensor:
        """[n] the target with only the steps in `keep` [n, step] as in the record."""
        raise NotImplementedError

    def without_cells(self) -> Tensor | None:
        """[case, step, series feature] the fall in the target without each, if cells can play."""
        return None

    def own_values(self, case: int) -> dict[int, float]:
        """The players that a surrogate may redraw, each with the value that stands for it."""
        return dict(enumerate(self.inputs.static[case].tolist()))

    def redrawn(self, case: int, values: Tensor, choices: Tensor) -> Tensor:
        """[n] the target with each player of `own_values` from a row of `values` [option, player].

        `choices` is [n, player], and 0 leaves a player as it is.
        """
        record = self.inputs[[case]].map(lambda own: own.expand(len(choices), *own.shape[1:]))
        record.static = values.gather(0, choices)
        return self.run(case, torch.arange(len(record)), lambda rows: self.embed(record[rows]), 1)

    def affordable(self, case: int, samples: int) -> int:
        """How many of so many evaluations a sampling method should make of this case."""
        return samples

    @property
    def random_rankings(self) -> int:
        """How many each case's explanations are compared with."""
        return 6

    def rows_per_chunk(self, steps: int) -> int:
        budget = CPU_CHUNK_STEPS if self.model.device.type == "cpu" else GPU_CHUNK_STEPS
        return max(1, budget // max(steps, 4, self.model.encoder.width // 32))

    def run(
        self, case: int, plans: Tensor, build: Callable[[Tensor], Tensor], steps: int
    ) -> Tensor:
        outputs = []
        for chunk in plans.to(self.model.device).split(self.rows_per_chunk(steps)):
            cases = self.lengths.new_full((len(chunk),), case)
            outputs.append(self.forward(build(chunk), self.lengths[cases], cases))
        return torch.cat(outputs)

    def own_checks(self, case: int, found: Attribution) -> Iterator[tuple[str, str, float]]:
        """(part, check, value) of the checks that only this kind of data allows."""
        yield from ()


def differ(first: Tensor, second: Tensor) -> Tensor:
    return (first != second) & ~(first.isnan() & second.isnan())
