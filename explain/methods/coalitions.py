"""Sampled Shapley values as one matrix product: KernelSHAP (Lundberg and Lee 2017).

The weighted regression depends only on the coalitions, so it is solved once and shared by every
case with as many players. Each coalition comes with its complement, which makes pairwise
interactions exact (Covert and Lee 2021).

Most of the error that remains comes from a link, such as the sigmoid, bending the sum of the
effects. The game of all products of three effects bends alike, and its Shapley values are known.
As a control variate it removes a third of the error, which is worth twice the coalitions.
"""

from functools import lru_cache
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

MOST_BALANCED = 128
CANDIDATES = 24
"""Draws from which each coalition is chosen, to keep all pairs of players in balance."""


class Design(NamedTuple):
    coalitions: Tensor
    """[coalition, player] of which the second half are the complements of the first."""
    solver: Tensor
    """[player, coalition]"""

    def solve(self, outputs: Tensor, empty: Tensor, full: Tensor) -> Tensor:
        """[player] from the game's `outputs` [coalition]."""
        values = self.regress(outputs, empty, full)
        effects = torch.nn.functional.normalize(values, dim=0)
        signs = 2 * self.coalitions.to(outputs) - 1
        control, whole = _triples(signs, effects), _triples(torch.ones_like(effects), effects)
        estimated = self.regress(control, -whole, whole)
        known = effects * ((effects.sum() - effects) ** 2 - 1 + effects**2) / 3
        # A coalition less its complement is all that the regression sees of a game.
        fitted = torch.stack([estimated, values]) @ signs.T / 2
        own, seen = torch.sub(*(torch.stack([control, outputs]) - fitted).chunk(2, dim=1))
        return values + (own * seen).mean() / (own.square().mean() + 1e-7) * (known - estimated)

    def regress(self, outputs: Tensor, empty: Tensor, full: Tensor) -> Tensor:
        even = (full - empty) / self.coalitions.shape[1]
        surplus = outputs - empty - even * self.coalitions.sum(1).to(outputs)
        return even + self.solver.to(outputs) @ surplus


def _triples(signs: Tensor, effects: Tensor) -> Tensor:
    """The sum of the products of any three signed `effects`, whose squares add up to 1."""
    total = signs @ effects
    return (total**3 - 3 * total + 2 * signs @ effects**3) / 6


@lru_cache(maxsize=64)
def design(players: int, samples: int, seed: int) -> Design:
    rng = np.random.default_rng([seed, players])
    sizes = np.arange(1, players // 2 + 1)
    # A size stands for its complement too, except the middle one, which is its own.
    halved = np.where(2 * sizes == players, 2, 1)
    mass = 1 / (sizes * (players - sizes) * halved)
    available = [comb(players, int(s)) // int(h) for s, h in zip(sizes, halved, strict=True)]
    counts = _allocate(mass, available, max(samples // 2, 2 * players))
    halves, weights = [], []
    imbalance = np.zeros((players, players))
    for size, count, most, share in zip(sizes.tolist(), counts, available, mass, strict=True):
        if count == most:
            chosen = np.zeros((count, players), dtype=bool)
            for row, members in zip(chosen, combinations(range(players), size), strict=False):
                row[list(members)] = True
        else:
            chosen = _balanced(players, size, count, share / count, imbalance, rng)
        halves.append(chosen)
        weights.append(np.full(count, share / count))
    # In torch, because NumPy's own threads would go on spinning while the model runs.
    half, weight = (torch.from_numpy(np.concatenate(parts)) for parts in (halves, weights))
    coalitions = torch.cat([half, ~half])
    centred = coalitions.double() - coalitions.double().mean(1, keepdim=True)
    weighted = centred.T * weight.repeat(2)
    # The ones fill the direction that centring removes, in which the solution has no part.
    return Design(coalitions, torch.linalg.solve(weighted @ centred + 1, weighted).float())


def _allocate(mass: np.ndarray, available: list[int], budget: int) -> np.ndarray:
    """Share pairs among sizes by their weight, with at least one and at most all of each."""
    limit = np.array([min(count, budget + 1) for count in available])
    counts = np.ones(len(mass), dtype=np.int64)
    # Each further pair goes to the size with the most weight for each pair that it already has.
    held = np.arange(1, budget + 1)
    claims = np.where(held < limit[:, None], mass[:, None] / (held + 0.5), 0)
    best = np.argsort(-claims.ravel(), kind="stable")[: min(budget, limit.sum()) - len(counts)]
    return counts + np.bincount(best // budget, minlength=len(counts))


def _balanced(
    players: int,
    size: int,
    count: int,
    weight: float,
    imbalance: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Coalitions of one size, each the candidate that overlaps least with those chosen so far."""
    if players > MOST_BALANCED:
        return rng.permuted(np.tile(np.arange(players) < size, (count, 1)), axis=1)
    candidates = rng.random((count, CANDIDATES, players)).argsort(axis=2) < size
    chosen = np.empty((count, players), dtype=bool)
    for i, (drawn, centred) in enumerate(zip(candidates, candidates - size / players, strict=True)):
        best = np.vecdot(centred @ imbalance, centred).argmin()
        imbalance += weight * centred[best, :, None] * centred[best]
        chosen[i] = drawn[best]
    return chosen
