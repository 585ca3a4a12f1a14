"""Feature selection by cross-validated log loss, within the training rows.

The judge is a ridge logistic regression, each class against the rest. Hundreds of subsets are
fitted at once by Newton's method, which is what makes trying every subset affordable.
"""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.schema import Schema
from datamodules.io.progress import progress_bar
from zoo.encoders.table import TableEncoder

EXHAUSTIVE_UP_TO = 12
MOST_ROWS = 3000
RIDGE = 1.0
NEWTON_STEPS = 6
CELLS_PER_CHUNK = 1 << 21


def select(schema: Schema, batch: Batch, folds: Tensor, progress: bool = False) -> list[str]:
    """The best subset's names. `folds` [row] says with which others a row is held out."""
    assert batch.labels is not None
    rows = torch.randperm(len(batch), generator=torch.Generator().manual_seed(0))[:MOST_ROWS]
    judge = Judge(TableEncoder(schema), batch[rows], folds[rows], progress)
    everyone = range(len(schema.static))
    if len(everyone) <= EXHAUSTIVE_UP_TO:
        subsets = [s for size in everyone for s in combinations(everyone, size + 1)]
        best = subsets[int(judge.losses(subsets).argmin())]
    else:
        best, least = (), torch.tensor(torch.inf)
        while subsets := [(*best, i) for i in everyone if i not in best]:
            loss, at = judge.losses(subsets).min(0)
            if loss >= least:
                break
            best, least = subsets[int(at)], loss
    return [schema.static[i].name for i in sorted(best)]


class Judge:
    def __init__(self, encoder: TableEncoder, batch: Batch, folds: Tensor, progress: bool) -> None:
        assert batch.labels is not None
        # Two more channels: zeros, which pad the smaller subsets, and the intercept.
        channels = nn.functional.pad(encoder(batch)[:, 0].clamp(-8, 8), (0, 2)).T.contiguous()
        channels[-1] = 1
        self.channels, self.folds, self.progress = channels, folds, progress
        self.own = [(encoder.owners == i).nonzero()[:, 0].tolist() for i in encoder.owners.unique()]
        targets = nn.functional.one_hot(batch.labels[:, 0]).float().T
        self.targets = targets[1:] if len(targets) == 2 else targets

    def losses(self, subsets: Sequence[Sequence[int]]) -> Tensor:
        """[subset] the summed log loss of the held-out rows."""
        columns = [[c for feature in subset for c in self.own[feature]] for subset in subsets]
        size = max(1, CELLS_PER_CHUNK // (max(map(len, columns)) * len(self.folds)))
        found = []
        with progress_bar("Selecting features", len(subsets), self.progress) as advance:
            for start in range(0, len(subsets), size):
                chunk = columns[start : start + size]
                width = max(map(len, chunk))
                at = torch.tensor([[*own, *[-2] * (width - len(own)), -1] for own in chunk])
                found.append(self._cross_validate(self.channels[at]))
                advance(len(chunk))
        return torch.cat(found)

    def _cross_validate(self, x: Tensor) -> Tensor:
        """`x` is [subset, channel, row]."""
        total, ridge = x.new_zeros(len(x)), x.new_full((x.shape[1],), RIDGE)
        ridge[-1] = 1e-3
        for held in (self.folds == fold for fold in self.folds.unique()):
            fitted, tested = x[..., ~held], x[..., held]
            for target in self.targets:
                weights = x.new_zeros((len(x), 1, x.shape[1]))
                for _ in range(NEWTON_STEPS):
                    p = (weights @ fitted).sigmoid()
                    slope = (p - target[~held]) @ fitted.mT + ridge * weights
                    curvature = (fitted * (p * (1 - p))) @ fitted.mT + ridge.diag()
                    weights -= torch.linalg.solve(curvature, slope.mT).mT
                logits = (weights @ tested)[:, 0]
                total += (nn.functional.softplus(logits) - logits * target[held]).sum(1)
        return total
