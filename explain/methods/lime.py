"""LIME (Ribeiro et al. 2016): a weighted linear model of the estimate near one case.

Each raw feature is a condition: a quartile of the training values, a category, or not measured.
A neighbour redraws every feature at its training frequency. If it draws the case's own condition,
the case's data stay; if not, its values become that quartile's median. A weight therefore compares
a condition with the feature's other values, and the weights do not add up to the estimate.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from explain.attribution import Attribution
from explain.kinds import wording_of
from explain.methods.base import Method
from explain.players.base import Players
from explain.question import Question
from zoo.core.model import Model

SAMPLES_PER_PLAYER = 4
"""The fewest, so that the fit of very many players is not mere noise."""


class Neighbourhood(NamedTuple):
    own: dict[int, float]
    values: Tensor
    """[option, player] the case's own value, then one for each condition."""
    shares: list[np.ndarray]
    """[player][option] how often each is drawn."""


@dataclass
class Lime(Method):
    name = "lime"
    samples: int = 2048

    def refusal(self, model: Model, question: Question) -> str | None:
        return None if question.since is None else "it has no baseline to measure a change from"

    def is_sampled(self, model: Model) -> bool:
        return True

    def attribute(self, parts: list[Players], seed: int) -> list[Attribution]:
        players, fits, conditions = parts[0], [], []
        wording = wording_of(players)
        weights = players.ends.new_zeros((len(parts), *players.active.shape))
        for case in range(len(players.inputs)):
            near = neighbourhood(players, case)
            samples = players.affordable(case, self.samples)
            draws = _draws(max(samples, SAMPLES_PER_PLAYER * len(near.own)), len(near.own), seed)
            pairs = zip(near.shares, draws, strict=True)
            choices = np.column_stack(
                [np.cumsum(p)[:-1].searchsorted(u, "right") for p, u in pairs]
            )
            choices[0] = 0
            outputs = players.redrawn(
                case, near.values, torch.tensor(choices, device=weights.device)
            )
            found, fit = fit_surrogate(choices == 0, outputs.cpu().numpy())
            words = {i: wording.condition(case, i, value) for i, value in near.own.items()}
            aspects = [
                int(condition == "not measured") * (len(parts) - 1) for condition in words.values()
            ]
            weights[aspects, case, list(words)] = weights.new_tensor(found)
            fits.append(fit)
            conditions.append(words)
        results = [Attribution(w, players.forward.scale, conditions=conditions) for w in weights]
        results[0].quality["surrogate_r2"] = weights.new_tensor(fits)
        return results


def fit_surrogate(same: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, float]:
    """The lime library's fit, with its tabular kernel. Row 0 of `same` is the case itself."""
    from lime.lime_base import LimeBase

    width = 0.75 * np.sqrt(same.shape[1])
    fitter = LimeBase(lambda distance: np.exp(-0.5 * (distance / width) ** 2), random_state=0)
    _, ranked, fit, _ = fitter.explain_instance_with_data(
        same.astype(np.float64),
        outputs[:, None].astype(np.float64),
        np.sqrt((~same).sum(1)),
        label=0,
        num_features=same.shape[1],
        feature_selection="none",
    )
    return np.array([weight for _, weight in sorted(ranked)]), float(fit)


def neighbourhood(players: Players, case: int) -> Neighbourhood:
    own, shares, columns = players.own_values(case), [], []
    for player, value in own.items():
        feature = players.feature(case, player)
        is_number = feature.categories is None
        share = np.array(feature.bin_shares if is_number else feature.ranks)
        columns.append([value, *(feature.bin_medians if is_number else range(len(share)))])
        if np.isnan(value) or (not is_number and value < 0):
            stays = feature.absent
        else:
            stays, share[feature.bin_of(value)] = share[feature.bin_of(value)], 0
        # A condition that is next to never drawn would have a weight that is all noise.
        stays = min(max(stays, 0.1), 0.99) if share.any() else 1
        shares.append(np.r_[stays, share * (1 - stays) / (share.sum() or 1)])
    values = np.full((max(map(len, columns)), len(columns)), np.nan, dtype=np.float32)
    for position, column in enumerate(columns):
        values[: len(column), position] = column
    return Neighbourhood(own, players.ends.new_tensor(values), shares)


@lru_cache(maxsize=4)
def _draws(samples: int, players: int, seed: int) -> np.ndarray:
    """[player, sample] in [0, 1), more even than random numbers, and shared by all cases."""
    engine = torch.quasirandom.SobolEngine
    if players > engine.MAXDIM:
        return np.random.default_rng(seed).random((players, samples), dtype=np.float32)
    points: Tensor = engine(players, scramble=True, seed=seed).draw(samples)
    return points.T.contiguous().numpy()
