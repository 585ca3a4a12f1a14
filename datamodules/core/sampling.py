"""Each epoch's training batches, shared evenly among ranks."""

from collections.abc import Iterator

import numpy as np

from datamodules.core.cohort import Cohort

LENGTH_JITTER = 0.15
"""Lengths are blurred by this factor before sorting, so a case meets new neighbours each epoch."""


class Batches:
    """Every rank draws the same seeded list of batches, and takes its own part of it."""

    def __init__(
        self,
        cohort: Cohort,
        cases: np.ndarray,
        batch_size: int,
        seed: int,
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        self.alike = cohort.layout.task.batched_by(cohort.lengths)
        thinned, self.drawn = cohort.layout.task.per_epoch(cohort.outcomes()[cases])
        self.always, self.plenty = cases[~thinned], cases[thinned]
        self.batches = -(-(len(self.always) + self.drawn) // batch_size)
        self.seed, self.rank, self.ranks = seed, rank, ranks
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return -(-self.batches // self.ranks)

    def __iter__(self) -> Iterator[list[int]]:
        rng = np.random.default_rng([self.seed, self.epoch])
        cases = np.r_[self.always, rng.choice(self.plenty, self.drawn, replace=False)]
        keys = rng.lognormal(0, LENGTH_JITTER, len(cases)) * self.alike[cases]
        batches = np.array_split(cases[np.argsort(keys)], self.batches)
        # Ranks must take the same number of steps, so the list wraps around to fill the last.
        order = np.resize(rng.permutation(self.batches), len(self) * self.ranks)
        return (batches[i].tolist() for i in order[self.rank :: self.ranks])
