"""Shapley values of the features, by the algorithm that suits the model.

Linear and tree models are exact on their own additive scale, and the organ model is taken branch
by branch. Any other model is exact where the players are few, and sampled where they are not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import cast

import numpy as np
import torch
from torch import Tensor

from explain.methods.base import Method
from explain.methods.coalitions import design
from explain.methods.tree_shapley import tree_shapley
from explain.players.base import Attribution, Contrast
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
        return model.structure not in EXACT

    def attribute(self, contrasts: list[Contrast], seed: int) -> list[Attribution]:
        # A concept is no sum of the terms that the log-odds are.
        structure = contrasts[0].model.structure if contrasts[0].target.concept is None else None
        sampled = self._by_branch if structure == "branches" else self._agnostic
        return [*map(EXACT.get(structure, partial(sampled, seed=seed)), contrasts)]

    def _by_branch(self, contrast: Contrast, seed: int) -> Attribution:
        """The Shapley values of a sum are the sums of its terms', and each term has few players."""
        model = cast(OrganAdditive, contrast.model)
        values = contrast.present.new_zeros(contrast.players.shape)
        for place, (case, length) in product(model.places, enumerate(contrast.lengths.tolist())):
            players = contrast.players[case] & model.players(place)
            if count := int(players.sum()):
                budget = self.samples // 2 if 2**count > self.samples else self.samples
                plan = design(max(count, 2), budget, seed)
                keep = players.new_zeros((len(plan.coalitions) + 2, len(players)))
                keep[1], keep[2:, players] = players, plan.coalitions[:, :count].to(keep)
                ends = contrast.absent[case, :length], contrast.present[case, :length]
                outputs = torch.cat(
                    [
                        model.branch_log_odds(place, *ends, k)
                        for k in keep.split(8 * contrast.rows_per_chunk(length))
                    ]
                )
                values[case, players] += plan.solve(outputs[2:], *outputs[:2])[:count]
        return Attribution(values, "log-odds", total=_logit_gap(contrast))

    def _agnostic(self, contrast: Contrast, seed: int) -> Attribution:
        values = contrast.ends.new_zeros(contrast.players.shape)
        for case, players in enumerate(contrast.players):
            count, samples = int(players.sum()), contrast.affordable(case, self.samples)
            if count <= 1:
                values[case, players] = contrast.ends[case].diff()
            elif 2**count - 2 <= samples:
                values[case, players] = _exact(contrast, case).to(values)
            else:
                plan = design(count, samples, seed)
                outputs = _play(contrast, case, plan.coalitions)
                values[case, players] = plan.solve(outputs, *contrast.ends[case])
        return Attribution(values, contrast.target.scale, total=contrast.ends.diff()[:, 0])


def _play(contrast: Contrast, case: int, coalitions: Tensor) -> Tensor:
    players = contrast.players[case]
    keep = players.new_zeros((len(coalitions), len(players)))
    keep[:, players] = coalitions.to(keep)
    return contrast.keeping(case, keep)


def _exact(contrast: Contrast, case: int) -> Tensor:
    """Given every coalition, the kernel regression is exact, and it needs no compiling."""
    import shap

    count = int(contrast.players[case].sum())
    explainer = shap.KernelExplainer(
        lambda z: _play(contrast, case, torch.from_numpy(z)).cpu().double().numpy(),
        np.zeros((1, count)),
    )
    return torch.from_numpy(explainer.shap_values(np.ones(count), nsamples=2**count, l1_reg=0))


def _score(contrast: Contrast, scores: int) -> Tensor:
    """[case] the column of the explained class. Two classes have only the event's."""
    return contrast.target.classes.clamp(max=scores - 1)


def _linear(contrast: Contrast) -> Attribution:
    import shap

    weights = cast(Logistic, contrast.model).log_odds_weights()
    own = weights[_score(contrast, len(weights))]
    present, absent = contrast.present[:, 0], contrast.absent[:, 0]
    values = [
        shap.LinearExplainer((w, 0.0), baseline[None]).shap_values(record)
        for w, baseline, record in zip(
            *(t.cpu().numpy() for t in (own, absent, present)), strict=True
        )
    ]
    features = contrast.by_feature(torch.from_numpy(np.array(values)).to(present))
    return Attribution(features, _logit_scale(contrast), total=_logit_gap(contrast))


def _logit_scale(contrast: Contrast) -> str:
    return "log-odds" if len(contrast.model.schema.task.classes) == 2 else "class score"


def _logit_gap(contrast: Contrast) -> Tensor:
    sides = (contrast.present, contrast.absent)
    present, absent = (contrast.model.final(side, contrast.lengths).logits for side in sides)
    return (present - absent).gather(1, contrast.target.classes[:, None])[:, 0]


def _trees(contrast: Contrast) -> Attribution:
    model = cast(TreeModel, contrast.model)
    present, absent = contrast.present[:, 0], contrast.absent[:, 0]
    score = _score(contrast, model.platt.scores)
    players = contrast.players.shape[1]
    values = tree_shapley(model.trees, model.encoder.owners, present, absent, score, players)
    if model.votes:
        total = (model.trees(present) - model.trees(absent)).gather(1, score[:, None])[:, 0]
        return Attribution(values, "vote share", total=total)
    return Attribution(
        values * model.platt.slope, _logit_scale(contrast), total=_logit_gap(contrast)
    )


EXACT: dict[str | None, Callable[[Contrast], Attribution]] = {"linear": _linear, "trees": _trees}
