"""Which cases are too alike to be different patients, whatever their ids say.

This is probabilistic record linkage (Fellegi and Sunter 1969). In each column, two cases of one
patient have the same value, a near one or an unrelated one. The evidence for a pair is the log of
how much likelier its values are for one patient than for two, so a rare value that is shared counts
for much, and a common one for little. Pairs are accepted at a fixed false discovery rate.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from datamodules.core.cohort import Cohort
from datamodules.core.sketch import Column, sketch

MOST_COLUMNS = 64
SAMPLE = 2000
"""Cases, from which columns are chosen and their correlations measured."""
NEAR = 0.02
"""The usual distance between near values, as the share of cases that lie between them."""
VISITS, COPIES = np.array([[0.35, 0.15, 0.5], [0.9, 0.05, 0.05]])[..., None]
"""How often a patient's values are the same, near and unrelated."""
SURE, LIKELY = (0.05, 0.1), (0.5, 0.5)
"""A bound on the share of false links, and the least kappa between the outcomes of linked cases.
Cases that do not share their outcome inflate no score, and may share only a hospital."""
WIDESPREAD = 0.05
"""Likely links count if this share of the cases has one, which shows that patients do repeat."""
RARE_BELOW = 10
BINS = (12, 4096)
"""Of a column, to look for near values and for equal ones."""
FEWEST_PAIRS = 20
MOST_ROUNDS = 64
PAIRS_AT_ONCE = 1 << 14


@dataclass
class Ranks:
    rank: np.ndarray
    """[case, column] from 0 to 1, with NaN for missing. Equal values have equal ranks."""
    share: np.ndarray
    """[case, column] of the cases with a value, those that have this one."""
    is_ordered: np.ndarray
    weight: np.ndarray
    """[column] below 1 where others say the same, so that it counts once."""

    @classmethod
    def of(cls, columns: list[Column]) -> Ranks:
        rank, share = np.empty((2, len(columns), len(columns[0][0])), dtype=np.float32)
        for i, (values, _) in enumerate(columns):
            distinct, code, counts = np.unique(values, return_inverse=True, return_counts=True)
            shares = np.where(np.isnan(distinct), np.nan, counts / (~np.isnan(values)).sum())
            rank[i], share[i] = (shares.cumsum() - shares / 2)[code], shares[code]
        sample = rank[:, :: 1 + rank.shape[1] // SAMPLE] - 0.5
        # Columns also go together in how extreme they are, as the samples of a loud signal do.
        explained = np.maximum(_correlations(sample) ** 2, _correlations(np.abs(sample)) ** 2)
        weight = 1 / np.maximum(explained.sum(1), 1)
        return cls(rank.T.copy(), share.T.copy(), np.array([c[1] for c in columns]), weight)

    def ratios(self, pairs: np.ndarray) -> np.ndarray:
        """[same, near or unrelated; pair; column] the likelihood of each, over that of chance."""
        first, second = pairs.T
        apart = np.abs(self.rank[first] - self.rank[second])
        share = np.maximum(self.share[first], self.share[second])
        same = (apart == 0) / share
        near = np.where(self.is_ordered, np.exp(-apart / NEAR) / (2 * NEAR + share), same)
        return np.where(np.isnan(apart), 1, np.stack([same, near, np.ones_like(same)]))

    def evidence(self, pairs: np.ndarray, *models: np.ndarray) -> np.ndarray:
        """[pair] by the model that suits it best. Each is [same, near or unrelated; column]."""
        found = []
        for some in np.array_split(pairs, 1 + len(pairs) // PAIRS_AT_ONCE):
            ratios = self.ratios(some)
            mixed = ((ratios * model[:, None].astype(np.float32)).sum(0) for model in models)
            found.append(np.max([np.log(each) @ self.weight for each in mixed], axis=0))
        return np.concatenate(found) - np.log(len(models))

    def fitted(self, pairs: np.ndarray) -> np.ndarray:
        """The model of these pairs: which columns stay the same for a patient, and which vary."""
        ratios, model = self.ratios(pairs[:: 1 + len(pairs) // SAMPLE]), VISITS
        for _ in range(5):
            parts = ratios * model[:, None]
            model = ((parts / parts.sum(0)).sum(1) + 1) / (ratios.shape[1] + 3)
        return model


def _correlations(values: np.ndarray) -> np.ndarray:
    """Of [column, case] values, each over the cases that have both."""
    given, values = (~np.isnan(values)).astype(np.float32), np.nan_to_num(values)
    values = given * (values - (values.sum(1) / given.sum(1).clip(1))[:, None])
    squares = values**2 @ given.T
    return np.asarray(values @ values.T / np.sqrt(squares * squares.T).clip(1e-6))


def links(cohorts: Sequence[Cohort], patients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[link, 2] cases that seem one patient's, though their codes in `patients` differ: the pairs
    that are sure, and those that are sure or likely.

    Cases are numbered through the cohorts, one after another.
    """
    none, cases = (np.empty((0, 2), dtype=np.int64),) * 2, len(patients)
    varied = ((_variety(column), column) for column in sketch(cohorts))
    best = heapq.nlargest(MOST_COLUMNS, (v for v in varied if v[0] > 0), key=lambda v: v[0])
    if not best:
        return none
    ranks = Ranks.of([column for _, column in best])
    pairs, evidence = _promising(ranks, patients)
    if not len(pairs):
        return none
    strongest = pairs[np.argsort(-evidence)[: max(cases // 10, FEWEST_PAIRS)]]
    evidence = ranks.evidence(pairs, VISITS, COPIES, ranks.fitted(strongest))
    outcomes = np.concatenate([each.outcomes() for each in cohorts])
    sure, likely = (_accepted(pairs, evidence, outcomes, *level) for level in (SURE, LIKELY))
    if len(np.unique(likely)) < max(WIDESPREAD * cases, FEWEST_PAIRS):
        # The few cases of a rare class are often alike, such as "not applicable" throughout.
        sure = sure[(np.bincount(outcomes) >= RARE_BELOW)[outcomes[sure]].all(1)]
        return sure, sure
    evidence = np.maximum(evidence, ranks.evidence(pairs, ranks.fitted(likely)))
    return sure, np.r_[sure, likely, _accepted(pairs, evidence, outcomes, *LIKELY)]


def _variety(column: Column) -> float:
    """The evidence that a column can be expected to give: its entropy, where it is filled in."""
    sample = column[0][:: 1 + len(column[0]) // SAMPLE]
    counts = np.unique_counts(sample[~np.isnan(sample)]).counts
    return float(counts @ np.log(counts.sum() / counts) / len(sample))


def _promising(ranks: Ranks, patients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs with some evidence for them. The search ends early if it finds nothing strong."""
    cases = len(patients)
    patience = int(np.clip(2e7 // ranks.rank.size, 5, MOST_ROUNDS // 2))
    found, scores, has_strong = [], [], False
    for turn, pairs in enumerate(_candidates(ranks)):
        pairs = pairs[patients[pairs[:, 0]] != patients[pairs[:, 1]]]
        evidence = ranks.evidence(pairs, VISITS, COPIES)
        kept = evidence > np.log(cases) / 4
        found.append(pairs[kept] @ [cases, 1])
        scores.append(evidence[kept])
        has_strong |= bool((evidence > np.log(cases)).sum() > cases / 200)
        if turn + 1 >= min(patience * (4 if has_strong else 1), MOST_ROUNDS):
            break
    numbers, first = np.unique(np.concatenate(found), return_index=True)
    return np.column_stack(np.divmod(numbers, cases)), np.concatenate(scores)[first]


def _candidates(ranks: Ranks) -> Iterator[np.ndarray]:
    """Comparing all pairs would take too long. Each round gives those that are roughly alike in
    a few random columns: as many as it takes to tell most cases apart."""
    rng, (cases, width) = np.random.default_rng(0), ranks.rank.shape
    by_column = np.nan_to_num(ranks.rank.T, nan=2).copy()
    for fineness in cycle(BINS):
        key, chance = np.zeros(cases, dtype=np.int64), 1.0
        for column in rng.permutation(width):
            bins = fineness if ranks.is_ordered[column] else BINS[-1]
            coarse = (by_column[column] * bins + rng.random()).astype(np.int64)
            key = key * 1_000_003 + coarse
            counts = np.bincount(coarse[:: 1 + cases // SAMPLE])
            chance *= float((counts @ (counts - 1) + 1) / counts.sum() ** 2)
            if chance * cases < 0.25:
                break
        order = rng.permutation(cases)
        order = order[np.argsort(key[order])]
        alike = np.flatnonzero(np.diff(key[order]) == 0)
        yield np.sort(np.column_stack([order[alike], order[alike + 1]]), axis=1)


def _accepted(
    pairs: np.ndarray, evidence: np.ndarray, outcomes: np.ndarray, false: float, kappa: float
) -> np.ndarray:
    """By chance, at most one pair in exp(e) has evidence e. So the more links are strong, the
    weaker the links that can be believed (the e-BH procedure of Wang and Ramdas 2022)."""
    needed = np.log(len(outcomes) ** 2 / 2 / false / np.arange(1, len(pairs) + 1))
    pairs = pairs[evidence >= needed[-np.sort(-evidence) >= needed].min(initial=np.inf)]
    chance = np.square(np.bincount(outcomes) / len(outcomes)).sum()
    agree = (outcomes[pairs[:, 0]] == outcomes[pairs[:, 1]]).sum()
    return pairs if agree >= len(pairs) * (chance + kappa * (1 - chance)) else pairs[:0]
