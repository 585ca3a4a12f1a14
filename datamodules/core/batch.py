"""The one container in which every kind of data reaches a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

STEPWISE = ("series", "labels", "values", "concepts", "concepts_exact", "marks")
PART_COSTS_STEPS = 1500
"""One more pass through a network takes about as long as so many steps of padding."""


@dataclass
class Batch:
    """Cases in their raw clinical units. NaN is "not measured", and pads `series`.

    A model derives everything else itself, so editing a batch equals editing the user's file.
    """

    index: Tensor
    """[case] positions in the cohort."""
    static: Tensor
    """[case, static feature]"""
    series: Tensor
    """[case, step, series feature]"""
    lengths: Tensor
    """[case]"""
    labels: Tensor | None = None
    """[case, step] for an hourly task, else [case, 1]; `NO_LABEL` on padding."""
    concepts: Tensor | None = None
    """[case, step, concept] targets; NaN on padding and where not assessable."""
    concepts_exact: Tensor | None = None
    """[case, step] False where the recording ends inside the window: a lower bound only."""
    marks: Tensor | None = None
    """[case, step, series feature or 1] the seizure or lesion that experts marked. No input."""
    values: Tensor | None = None
    """Beside each label, the number to predict or the follow-up time; 0 where there is none."""

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, cases: Tensor | slice | list[int]) -> Batch:
        return self.map(lambda tensor: tensor[cases])

    def map(self, function: Callable[[Tensor], Tensor]) -> Batch:
        return Batch(**{k: function(v) for k, v in vars(self).items() if v is not None})

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Batch:
        return self.map(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> Batch:
        return self.map(Tensor.pin_memory)

    @property
    def numbers(self) -> Tensor:
        """`values`, or zeros for an outcome that has none."""
        assert self.labels is not None
        return 0.0 * self.labels if self.values is None else self.values

    @property
    def valid(self) -> Tensor:
        """[case, step] False on padding."""
        steps = torch.arange(self.series.shape[1], device=self.series.device)
        return steps < self.lengths[:, None]

    def by_length(self) -> list[Batch]:
        """The cases in parts of like length, cut wherever that saves more padding than it costs."""
        lengths, order = self.lengths.sort(descending=True, stable=True)
        saved = (lengths[0] - lengths) * torch.arange(len(self), 0, -1)
        if saved.max() <= PART_COSTS_STEPS:
            return [self]
        parts = []
        for cases in order.tensor_split([int(saved.argmax())]):
            steps = int(self.lengths[cases].max())
            cut = {k: v[:, :steps] for k in STEPWISE if (v := getattr(self, k)) is not None}
            parts += replace(self, **cut)[cases].by_length()
        return parts

    def until(self, lengths: Tensor) -> Batch:
        """The inputs and marks alone, as they stood after each case's first `lengths` steps."""
        lengths = torch.minimum(lengths, self.lengths)
        cut = Batch(self.index, self.static, self.series[:, : int(lengths.max())], lengths)
        series = cut.series.masked_fill(~cut.valid[..., None], torch.nan)
        return replace(cut, series=series, marks=self.marks)
