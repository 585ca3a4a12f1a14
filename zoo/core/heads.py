"""Fitting a pretrained model's head to new data, on states that are computed once.

    loss = sum over cases of the outcome's loss + hold / 2 * |change of the weights|^2

Each array's change is measured by how far it moves the scores, so one `hold` suits any model. For a
linear head the loss is convex. No single hold is picked, since a few dozen events cannot pick one:
the heads of all holds are averaged, each by its held-out likelihood. An outcome may also hinge on a
few inputs, so the best head is fitted again with its largest changes held least (adaptive ridge).
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from zoo.core.model import Model, Output, outcome_of

HOLDS = (100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01)
HOLD_DOUBT = 0.7
"""The standard deviation of the prior on log10 of the hold."""
HOPELESS = 5.0
"""Weaker holds are not tried once the held-out loss is so far above its least."""
OFFSET_SPREAD, OLD_SPREAD, OTHERS_SPREAD, UNSEEN_SPREAD = 10.0, 0.5, 0.3, 0.35
"""How far the scores may move at a hold of 1, in standard deviations: all alike, by rescaling the
old head, by adding the heads of other outcomes, and by the inputs that the model never saw."""
SPARSE_ROUNDS, SPARSE_DOUBT, LEAST_SHARE = 4, 1.0, 0.1
SOLVER = {"maxiter": 50, "maxcor": 20, "ftol": 3e-5}
PROBES, PROBED_ROWS, NUDGE = 16, 1000, 0.01

type Arrays = dict[str, Tensor]


class Rows(NamedTuple):
    """Predictions, one a row."""

    case: Tensor
    states: Tensor
    channels: Tensor
    labels: Tensor
    values: Tensor
    weights: Tensor
    """They add up to the number of cases, since a stay's hours tell little more than one does."""

    def only(self, chosen: Tensor | slice) -> Rows:
        return Rows(*(column[chosen] for column in self))

    def of(self, cases: np.ndarray) -> Rows:
        return self.only(torch.isin(self.case, torch.from_numpy(cases)))


@torch.no_grad()
def frozen_rows(model: Model, batches: Iterable[Batch], every: int) -> Rows:
    """Of the labelled predictions, one in `every`."""
    task, parts = model.eval().task, []
    for batch in batches:
        assert batch.labels is not None
        channels, lengths = model.encoder(batch), batch.lengths.clamp(min=1)
        states = model.forward_features(model.project(channels), lengths)
        weights = task.weights(batch.labels, batch.lengths)
        case = batch.index[:, None].expand_as(weights)
        kept = (weights > 0) & (((weights > 0).cumsum(1) + case) % every == 0)
        inputs = (task.at_labels(each, lengths) for each in (states, channels))
        parts.append([x[kept] for x in (case, *inputs, batch.labels, batch.numbers, weights)])
    rows = Rows(*map(torch.cat, zip(*parts, strict=True)))
    return rows._replace(weights=rows.weights * len(rows.case.unique()) / rows.weights.sum())


class _Candidate(NamedTuple):
    loss: float
    """On the held-out cases, and from the prior."""
    hold: float
    vectors: Tensor
    """[split, weight]"""


class _Head(nn.Module):
    """For `functional_call`, which can only call `forward`."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, rows: Rows) -> Output:
        return self.model.forward_head(rows.states[:, None], rows.channels[:, None])


class HeadFit:
    """The head's arrays as a linear function of a vector, whose prior is standard normal.

    `unseen` [channel] marks the inputs that are new to the model. `others` are the heads that it
    has for other outcomes, of which a new outcome may be a blend.
    """

    def __init__(self, model: Model, rows: Rows, unseen: Tensor, others: Sequence[Arrays]) -> None:
        self.model, self.rows, self._head = model.eval(), rows, _Head(model)
        self._unit = outcome_of(model.task).slope
        self._probed = rows.only(slice(None, None, 1 + len(rows.case) // PROBED_ROWS))
        self.old: Arrays = {
            name: array.detach().clone()
            for name, array in model.named_parameters()
            if re.search(model.head_pattern, name)
        }
        free = self._free()
        self.old = {name: self.old[name] for name in free}
        self.names = frozenset(free)
        """Of the parameters that are fitted. There may be none: then only the offset is."""
        self._directions: list[Arrays] = [
            {"outcome.offset": OFFSET_SPREAD * self._unit * unit}
            for unit in torch.eye(model.outcome.width)
        ]
        self.old["outcome.offset"] = model.outcome.offset.clone()
        self._directions.append(self._scaled({k: self.old[k] * free[k] for k in free}, OLD_SPREAD))
        self._loose = len(self._directions)
        """So many directions stay free however hard the old weights are held."""
        self._directions += [
            self._scaled(head, OTHERS_SPREAD / len(others) ** 0.5) for head in others
        ]
        self._spreads = self._prior(free, unseen)

    def _output(self, arrays: Arrays, rows: Rows) -> Output:
        named = {f"model.{name}": array for name, array in arrays.items()}
        output: Output = torch.func.functional_call(self._head, named, (rows,), tie_weights=False)
        return output

    def _free(self) -> Arrays:
        """Masks of the weights that the head reads, but for those behind a concept's forecast."""
        arrays = {name: array.clone().requires_grad_() for name, array in self.old.items()}
        output = self._output(arrays, self._probed)
        totals = {"scores": output.logits, "concepts": output.concepts}
        slopes = {
            part: torch.autograd.grad(
                total.sum(), [*arrays.values()], None, True, allow_unused=True
            )
            for part, total in totals.items()
            if arrays and total is not None and total.requires_grad
        }
        unread = [None] * len(arrays)
        each = zip(
            arrays, slopes.get("scores", unread), slopes.get("concepts", unread), strict=True
        )
        return {
            name: torch.ones_like(score) if concept is None else (concept == 0).float()
            for name, score, concept in each
            if score is not None
        }

    @torch.no_grad()
    def _variance(self, change: Arrays) -> float:
        """Of the change in the scores from case to case, in the outcome's own standard units."""
        moved = {name: self.old[name] + NUDGE * step for name, step in change.items()}
        before, after = (self._output(each, self._probed).logits for each in (self.old, moved))
        scale = NUDGE * self._unit
        return float(((after - before)[..., -self.model.outcome.width :] / scale).var(0).mean())

    def _scaled(self, change: Arrays, spread: float) -> Arrays:
        size = self._variance(change) ** 0.5
        return {k: step * (spread / size if size > 1e-3 else 0) for k, step in change.items()}

    def _prior(self, free: Arrays, unseen: Tensor) -> Arrays:
        """Each weight's standard deviation. Arrays share a unit of variance equally."""
        generator = torch.Generator().manual_seed(0)

        def spread(name: str, mask: Tensor) -> Tensor:
            probes = (torch.randn(mask.shape, generator=generator) for _ in range(PROBES))
            size = np.mean([self._variance({name: mask * probe}) for probe in probes]) ** 0.5
            # A bias moves every case alike, which is the offset's work.
            return mask / size if size > 1e-3 else 0 * mask

        new = {k: v * unseen for k, v in free.items() if v.shape[-1:] == unseen.shape}
        found = {name: spread(name, mask - new.get(name, 0)) for name, mask in free.items()}
        found = {name: array for name, array in found.items() if array.any()}
        found = {name: array / len(found) ** 0.5 for name, array in found.items()}
        for name, mask in new.items():
            found[name] = found.get(name, 0) + UNSEEN_SPREAD * spread(name, mask)
        return found

    def arrays(self, vector: Tensor) -> Arrays:
        sizes = [len(self._directions), *(spread.numel() for spread in self._spreads.values())]
        along, *parts = vector.split(sizes)
        found = dict(self.old)
        for (name, spread), part in zip(self._spreads.items(), parts, strict=True):
            found[name] = found[name] + spread * part.view(spread.shape)
        for direction, length in zip(self._directions, along, strict=True):
            found |= {name: found[name] + length * step for name, step in direction.items()}
        return found

    def loss(self, vector: Tensor, rows: Rows) -> Tensor:
        logits = self._output(self.arrays(vector), rows).logits[:, 0]
        return self.model.outcome.losses(logits, rows.labels, rows.values) @ rows.weights

    def fit(
        self, rows: Rows, hold: float, start: Tensor | None = None, sparse: bool = False
    ) -> Tensor:
        """With `sparse`, a weight is held the less, the more it has changed in `start`."""
        from scipy.optimize import minimize

        size = len(self._directions) + sum(each.numel() for each in self._spreads.values())
        strength = torch.full((size,), float(hold))
        strength[: self._loose] = min(hold, 1)
        if sparse and start is not None:
            changes = start[len(self._directions) :].square()
            shares = changes / changes.mean().clamp(min=1e-12)
            strength[len(self._directions) :] /= shares.clamp(min=LEAST_SHARE)
        # In these units the loss curves about as much along each axis, which spares iterations.
        curvature = torch.full((size,), len(self.rows.case.unique()) / 10)
        curvature[: self.model.outcome.width] *= OFFSET_SPREAD**2
        curvature[self._loose :] /= 30
        unit = (strength + curvature) ** -0.5

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            vector = (torch.from_numpy(point).float() * unit).requires_grad_()
            total = self.loss(vector, rows) + strength @ vector.square() / 2
            return total.item(), (torch.autograd.grad(total, vector)[0] * unit).double().numpy()

        first = np.zeros(size) if start is None else (start / unit).double().numpy()
        found = minimize(objective, first, jac=True, method="L-BFGS-B", options=SOLVER)
        return torch.from_numpy(found.x).float() * unit

    def cross_validated(
        self, splits: Sequence[tuple[np.ndarray, np.ndarray]], expected: float
    ) -> tuple[list[Arrays], float]:
        """The head of each (training, held-out) split, and the hold that they amount to.

        `expected` is the hold to believe in, where the held-out cases cannot tell.
        """
        parts = [(self.rows.of(train), self.rows.of(held)) for train, held in splits]
        tried: list[_Candidate] = []

        def attempt(hold: float, starts: Iterable[Tensor | None], sparse: bool) -> _Candidate:
            each = zip(parts, starts, strict=True)
            fitted = [self.fit(train, hold, start, sparse) for (train, _), start in each]
            with torch.no_grad():
                loss = sum(self.loss(at, held) for (_, held), at in zip(parts, fitted, strict=True))
            doubt = np.log10(hold / expected) ** 2 / HOLD_DOUBT**2 / 2 + SPARSE_DOUBT * sparse
            tried.append(_Candidate(float(loss + doubt), hold, torch.stack(fitted)))
            return tried[-1]

        for hold in HOLDS:
            starts = tried[-1].vectors if tried else [None] * len(parts)
            if attempt(hold, starts, False).loss > min(own.loss for own in tried) + HOPELESS:
                break
        best = min(tried, key=lambda own: own.loss)
        for _ in range(SPARSE_ROUNDS):
            if (sparser := attempt(best.hold, best.vectors, True)).loss > best.loss:
                break
            best = sparser
        losses, holds, vectors = zip(*tried, strict=True)
        shares = torch.tensor(losses).neg().softmax(0)
        means = torch.tensordot(shares, torch.stack(vectors), 1)
        return list(map(self.arrays, means)), float(np.exp(shares.numpy() @ np.log(holds)))
