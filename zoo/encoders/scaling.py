"""Raw values -> numbers that a model can read. A typical value becomes exactly zero."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.core.schema import Feature

LOWEST_RANK = 0.002


def _table(rows: Sequence[Sequence[float]], fill: float, width: int) -> Tensor:
    table = torch.full((len(rows), width), fill)
    for i, row in enumerate(rows):
        table[i, : len(row)] = torch.tensor(row)
    return table


def _lookup(cuts: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Values as [feature, n], and how many of its feature's cuts each has reached."""
    columns = values.flatten(0, -2).T.contiguous()
    return columns, torch.searchsorted(cuts, columns, right=True).clamp_(max=cuts.shape[1] - 1)


class NormalScores(nn.Module):
    """Each value's rank among the training values, as a normal score; flat past the outer knots.

    Clinical values are skewed, and this keeps one extreme laboratory result from swamping a model.
    """

    knots: Tensor
    start: Tensor
    level: Tensor
    slope: Tensor

    def __init__(self, features: Sequence[Feature]) -> None:
        super().__init__()
        start, level, slope = [], [], []
        for feature in features:
            knots = np.array(feature.knots, dtype=np.float32)
            ranks = torch.tensor(feature.ranks).clamp(LOWEST_RANK, 1 - LOWEST_RANK)
            scores = torch.special.ndtri(ranks).numpy()
            scores -= np.interp(np.float32(feature.typical), knots, scores)
            start.append([knots[0], *knots])
            level.append([scores[0], *scores])
            slope.append([0.0, *(np.diff(scores) / np.diff(knots)), 0.0])
        width = max((len(row) for row in start), default=1)
        self.register_buffer("knots", _table([f.knots for f in features], np.inf, width), False)
        for name, rows in {"start": start, "level": level, "slope": slope}.items():
            self.register_buffer(name, _table(rows, 0.0, width), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        """[..., feature], with 0 where not measured."""
        if not values.shape[-1]:
            return values
        columns, piece = _lookup(self.knots, values)
        offset = columns - self.start.gather(1, piece)
        scores = self.level.gather(1, piece).addcmul_(self.slope.gather(1, piece), offset)
        return scores.nan_to_num_(0.0).T.reshape(values.shape)


class Grades(nn.Module):
    """Each value's clinical score, such as its SOFA points, less that of a typical value."""

    cuts: Tensor
    grades: Tensor

    def __init__(self, features: Sequence[Feature]) -> None:
        super().__init__()
        width = max((len(f.grades) for f in features), default=1)
        self.register_buffer("cuts", _table([f.grade_cuts for f in features], np.inf, width), False)
        grades = _table([f.grades for f in features], 0.0, width)
        typical = _lookup(self.cuts, torch.tensor([[f.typical for f in features]]))[1]
        self.register_buffer("grades", grades - grades.gather(1, typical), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        columns, piece = _lookup(self.cuts, values)
        graded = self.grades.gather(1, piece).masked_fill_(columns.isnan(), 0.0)
        return graded.T.reshape(values.shape)


class StandardScores(nn.Module):
    """(value - mean) / standard deviation. A missing value stands at the typical one."""

    typical: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, features: Sequence[Feature]) -> None:
        super().__init__()
        for name in ("typical", "mean", "spread"):
            values = torch.tensor([getattr(feature, name) for feature in features])
            self.register_buffer(name, values.float(), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return torch.where(values.isnan(), self.typical, values).sub_(self.mean).div_(self.spread)


class StaticColumns(nn.Module):
    """Numbers as scores, with a flag if training had gaps; categories one-hot."""

    source: Tensor
    code: Tensor
    gaps: Tensor
    numeric: Tensor

    def __init__(self, features: Sequence[Feature], standard: bool = False) -> None:
        super().__init__()
        numeric = [i for i, f in enumerate(features) if f.categories is None]
        gaps = [i for i in numeric if features[i].absent > 0]
        hot = [(i, code) for i, f in enumerate(features) for code in range(len(f.categories or ()))]
        source, code = [i for i, _ in hot], [code for _, code in hot]
        self.owners = numeric + gaps + source
        """The feature of each output column."""
        self.names = [features[i].name for i in numeric] + [f"{features[i].name}?" for i in gaps]
        self.names += [f"{f.name}={name}" for f in features for name in f.categories or ()]
        self.scores = (StandardScores if standard else NormalScores)([features[i] for i in numeric])
        for name, at in {"numeric": numeric, "gaps": gaps, "source": source, "code": code}.items():
            self.register_buffer(name, torch.tensor(at, dtype=torch.long), persistent=False)

    def forward(self, static: Tensor) -> Tensor:
        numbers, gaps, codes = (
            static.index_select(1, at) for at in (self.numeric, self.gaps, self.source)
        )
        return torch.cat(
            [self.scores(numbers), gaps.isnan().float(), (codes == self.code).float()], 1
        )
