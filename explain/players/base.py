"""What an attribution is about: a record, a baseline, and the players that separate them.

This is all that a method sees. `Contrast` itself serves static features, and so tables; each other
kind of data extends it in `explain.kinds`. Every record between the two ends is one that a user
could make by editing their file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.schema import Feature
from explain.question import Question
from explain.wording import sentences
from zoo.core.model import Model, Output

type Aspect = Literal["value", "measuring"]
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
class Attribution:
    """One method's account of one contrast."""

    features: Tensor
    """[case, player]"""
    scale: str
    cells: Tensor | None = None
    """[case, step, series feature]"""
    steps: Tensor | None = None
    """[case, step], where hours or events have attributions of their own."""
    total: Tensor | None = None
    """[case] what the attributions should add up to, where the method promises it."""
    quality: dict[str, Tensor] = field(default_factory=dict)
    """[case] figures of the method's own, such as a surrogate's fit."""
    conditions: list[dict[int, str]] | None = None
    """[case][player] what is attributed, if it is a range and not the value itself."""
    heat: Tensor | None = None
    """[case, row, column] of an EEG window or an image, where it is finer than the players."""
    items: list[list[Item]] | None = None
    """[case] the parts that the method itself names, if they are not the players."""
    records: list[list[dict[str, Any]]] | None = None
    """[case] what a figure needs to know of those parts."""


class Item(NamedTuple):
    """Something with an attribution: a player, or a part of one."""

    feature: Feature | None
    step: int | None
    value: float
    shown: str
    attribution: float
    phrase: str = ""
    """The subject of its sentence."""


@dataclass
class Contrast:
    """`batch` against `baseline`, at each case's last step."""

    model: Model
    target: Target
    question: Question
    aspect: Aspect
    batch: Batch
    baseline: Batch

    steps_are: ClassVar[str] = "steps"
    reference: ClassVar[str] = (
        "the training cohort's reference: median values and commonest categories"
    )

    # Who plays.

    @cached_property
    def players(self) -> Tensor:
        """[case, player] those that differ from the baseline. The others cannot matter."""
        return differ(self.batch.static, self.baseline.static)

    @cached_property
    def step_players(self) -> Tensor:
        """[case, step] the hours or events that can be left out by themselves."""
        return torch.zeros_like(self.batch.valid)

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
        return self.batch.lengths

    @cached_property
    def present(self) -> Tensor:
        return self.embed(self.batch)

    @cached_property
    def absent(self) -> Tensor:
        return self.embed(self.baseline)

    @cached_property
    def embedded_ends(self) -> Tensor:
        """[case, (absent, present)] the target's values."""
        cases = torch.arange(len(self.batch), device=self.model.device)
        sides = (self.evaluate(side, self.lengths, cases) for side in (self.absent, self.present))
        return torch.stack(list(sides), dim=1)

    def evaluate(self, channels: Tensor, lengths: Tensor, cases: Tensor) -> Tensor:
        return self.target(self.model.final(channels, lengths), cases)

    def evaluate_lifted(
        self, lifted: Tensor, last: Tensor, lengths: Tensor, cases: Tensor
    ) -> Tensor:
        return self.target(self.model.finish(lifted, last, lengths), cases)

    def by_feature(self, amounts: Tensor) -> Tensor:
        """[case, channel] -> [case, feature]"""
        totals = amounts.new_zeros((len(amounts), len(self.model.schema.features)))
        return totals.index_add_(1, self.model.encoder.owners, amounts)

    def from_slopes(self, slopes: Tensor, scale: str) -> Attribution:
        """From attributions per unit of each embedded channel."""
        return Attribution(self.by_feature((slopes * (self.present - self.absent)).sum(1)), scale)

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

        start, count = self.model.lift(absent[None]), keep.shape[1]
        if start.shape[2] == absent.shape[1] or len(keep) < 2 * count:
            return self.run(case, keep, blend, steps)
        # The lift is affine, so each player adds its own change to it, whoever else is kept.
        changes = (self.model.lift(blend(torch.eye(count, device=start.device))) - start).flatten(1)
        outputs = []
        for kept in keep.to(start).split(self.rows_per_chunk(steps)):
            lifted = torch.addmm(start.flatten(1), kept, changes).view(-1, *start.shape[1:])
            cases = self.lengths.new_full((len(kept),), case)
            last = absent[-1].lerp(present[-1], kept[:, owners])
            outputs.append(self.evaluate_lifted(lifted, last, self.lengths[cases], cases))
        return torch.cat(outputs)

    def keeping_steps(self, case: int, keep: Tensor) -> Tensor:
        """[n] the target with only the steps in `keep` [n, step] as in the record."""
        raise NotImplementedError

    def without_cells(self) -> Tensor | None:
        """[case, step, series feature] the fall in the target without each, if cells can play."""
        return None

    def own_values(self, case: int) -> dict[int, float]:
        """The players that a surrogate may redraw, each with the value that stands for it."""
        return dict(enumerate(self.batch.static[case].tolist()))

    def redrawn(self, case: int, values: Tensor, choices: Tensor) -> Tensor:
        """[n] the target with each player of `own_values` from a row of `values` [option, player].

        `choices` is [n, player], and 0 leaves a player as it is.
        """
        record = self.batch[[case]].map(lambda own: own.expand(len(choices), *own.shape[1:]))
        record.static = values.gather(0, choices)
        return self.run(case, torch.arange(len(record)), lambda rows: self.embed(record[rows]), 1)

    def affordable(self, case: int, samples: int) -> int:
        """How many of so many evaluations a sampling method should make of this case."""
        return samples

    def rows_per_chunk(self, steps: int) -> int:
        budget = CPU_CHUNK_STEPS if self.model.device.type == "cpu" else GPU_CHUNK_STEPS
        return max(1, budget // max(steps, 4, self.model.encoder.width // 32))

    def run(
        self, case: int, plans: Tensor, build: Callable[[Tensor], Tensor], steps: int
    ) -> Tensor:
        outputs = []
        for chunk in plans.to(self.model.device).split(self.rows_per_chunk(steps)):
            cases = self.lengths.new_full((len(chunk),), case)
            outputs.append(self.evaluate(build(chunk), self.lengths[cases], cases))
        return torch.cat(outputs)

    # In words.

    def describe(self, case: int, player: int, found: Attribution) -> Item:
        feature = self.feature(case, player)
        value = float(self.batch.static[case, player - self.players.shape[1]])
        number = value if feature.categories is None else np.nan
        amount, phrase = (
            float(found.features[case, player]),
            sentences.static_phrase(feature, value),
        )
        return Item(feature, None, number, feature.show(value), amount, phrase)

    def condition(self, case: int, player: int, value: float) -> str:
        """The range or category of a value from `own_values`."""
        feature = self.feature(case, player)
        unknown = np.isnan(value) or (feature.categories is not None and value < 0)
        return feature.show(value) if unknown else feature.condition(feature.bin_of(value))

    def details(self, case: int, found: Attribution) -> Iterator[tuple[int | None, Item]]:
        """Attributions of single steps or cells, each with the player that it is a part of."""
        yield from ()

    def own_checks(self, case: int, found: Attribution) -> Iterator[tuple[str, str, float]]:
        """(part, check, value) of the checks that only this kind of data allows."""
        yield from ()

    def drawn(self, case: int, method: str, found: Attribution) -> dict[str, Any]:
        """A method's own columns for the table of cases."""
        return {} if found.records is None else {method: found.records[case]}

    def about(self, case: int) -> dict[str, Any]:
        """Columns for the table of cases."""
        return {"baseline": self.reference}


def differ(first: Tensor, second: Tensor) -> Tensor:
    return (first != second) & ~(first.isnan() & second.isnan())
