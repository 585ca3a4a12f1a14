"""Shapley values of the features, by the algorithm that suits the model.

Linear and tree models are exact on their own additive scale, and the organ model is taken branch
by branch. Any other model is exact where the players are few, and sampled where they are not.
"""

from dataclasses import dataclass
from functools import singledispatchmethod
from itertools import product

import numpy as np
import torch
from torch import Tensor

from explain.attribution import Attribution
from explain.methods.base import Method
from explain.methods.coalitions import design
from explain.methods.tree_shapley import tree_shapley
from explain.players.base import Players
from zoo.core.model import Model
from zoo.layers.trees import TreeModel
from zoo.logistic import Logistic
from zoo.organ_additive import OrganAdditive


@dataclass
class Shapley(Method):
    name = "shap"
    samples: int = 1024
    """Coalitions for each case; raised to four for each player if that is more."""

    def is_sampled(self, model: Model) -> bool:
        return not isinstance(model, Logistic | TreeModel)

    def attribute(self, parts: list[Players], seed: int) -> list[Attribution]:
        # A concept is no sum of the terms that the log-odds are.
        model = parts[0].model if parts[0].forward.concept is None else None
        return [self._values(model, players, seed) for players in parts]

    @singledispatchmethod
    def _values(self, model: Model | None, players: Players, seed: int) -> Attribution:
        values = players.ends.new_zeros(players.active.shape)
        for case, active in enumerate(players.active):
            count, samples = int(active.sum()), players.affordable(case, self.samples)
            if count <= 1:
                values[case, active] = players.ends[case].diff()
            elif 2**count - 2 <= samples:
                values[case, active] = _exact(players, case).to(values)
            else:
                plan = design(count, samples, seed)
                outputs = _play(players, case, plan.coalitions)
                values[case, active] = plan.solve(outputs, *players.ends[case])
        return _adding_up(values, players.forward.scale, players.ends)

    @_values.register
    def _by_branch(self, model: OrganAdditive, players: Players, seed: int) -> Attribution:
        """The Shapley values of a sum are the sums of its terms', and each term has few players."""
        values = players.present.new_zeros(players.active.shape)
        for place, (case, length) in product(model.places, enumerate(players.lengths.tolist())):
            active = players.active[case] & model.players(place)
            if count := int(active.sum()):
                budget = self.samples // 2 if 2**count > self.samples else self.samples
                plan = design(max(count, 2), budget, seed)
                keep = active.new_zeros((len(plan.coalitions) + 2, len(active)))
                keep[1], keep[2:, active] = active, plan.coalitions[:, :count].to(keep)
                ends = players.absent[case, :length], players.present[case, :length]
                outputs = torch.cat(
                    [
                        model.branch_log_odds(place, *ends, k)
                        for k in keep.split(8 * players.rows_per_chunk(length))
                    ]
                )
                values[case, active] += plan.solve(outputs[2:], *outputs[:2])[:count]
        return _adding_up(values, "log-odds", _logits(players))

    @_values.register
    def _linear(self, model: Logistic, players: Players, seed: int) -> Attribution:
        import shap

        weights = model.log_odds_weights()
        own = weights[_score(players, len(weights))]
        present, absent = players.present[:, 0], players.absent[:, 0]
        values = [
            shap.LinearExplainer((w, 0.0), baseline[None]).shap_values(record)
            for w, baseline, record in zip(
                *(t.cpu().numpy() for t in (own, absent, present)), strict=True
            )
        ]
        features = players.by_feature(torch.from_numpy(np.array(values)).to(present))
        return _adding_up(features, model.outcome.link_scale, _logits(players))

    @_values.register
    def _trees(self, model: TreeModel, players: Players, seed: int) -> Attribution:
        present, absent = players.present[:, 0], players.absent[:, 0]
        score = _score(players, model.outcome.width)
        active = players.active.shape[1]
        values = tree_shapley(model.trees, model.encoder.owners, present, absent, score, active)
        if model.vote_scale:
            votes = [model.trees(side).gather(1, score[:, None]) for side in (absent, present)]
            return _adding_up(values, model.vote_scale, torch.cat(votes, 1))
        return _adding_up(values * model.outcome.slope, model.outcome.link_scale, _logits(players))


def _play(players: Players, case: int, coalitions: Tensor) -> Tensor:
    active = players.active[case]
    keep = active.new_zeros((len(coalitions), len(active)))
    keep[:, active] = coalitions.to(keep)
    return players.keeping(case, keep)


def _exact(players: Players, case: int) -> Tensor:
    """Given every coalition, the kernel regression is exact, and it needs no compiling."""
    import shap

    count = int(players.active[case].sum())
    explainer = shap.KernelExplainer(
        lambda z: _play(players, case, torch.from_numpy(z)).cpu().double().numpy(),
        np.zeros((1, count)),
    )
    return torch.from_numpy(explainer.shap_values(np.ones(count), nsamples=2**count, l1_reg=0))


def _score(players: Players, scores: int) -> Tensor:
    """[case] the column of the explained class. Two classes have only the event's."""
    return players.forward.target.clamp(max=scores - 1)


def _logits(players: Players) -> Tensor:
    """[case, (absent, present)]"""
    sides = (
        players.model.forward_last(x, players.lengths) for x in (players.absent, players.present)
    )
    return torch.cat([side.logits.gather(1, players.forward.target[:, None]) for side in sides], 1)


def _adding_up(values: Tensor, scale: str, ends: Tensor) -> Attribution:
    return Attribution(values, scale, total=ends.diff()[:, 0], start=ends[:, 0])
