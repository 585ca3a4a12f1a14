"""Shapley values of the features, by the algorithm that suits the model.

Linear and tree models are exact on their own additive scale, and the organ model is taken
branch by branch. Any other model is exact where the
players are few, and sampled where they are not.
"""

from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from explain.coalitions import design
from explain.contrast import Attribution, Contrast
from explain.method import Method
from zoo.logistic import Logistic
from zoo.model import Model
from zoo.organ_additive import OrganAdditive
from zoo.trees import TreeModel, Trees


@dataclass
class Shapley(Method):
    name = "shap"
    samples: int = 1024
    """Coalitions for each case; raised to four for each player if that is more."""

    def is_sampled(self, model: Model) -> bool:
        return not isinstance(model, Logistic | TreeModel)

    def attribute(self, contrasts: list[Contrast], seed: int) -> list[Attribution]:
        model = contrasts[0].model
        if isinstance(model, Logistic):
            return [_linear(contrast, model.log_odds_weights()) for contrast in contrasts]
        if isinstance(model, TreeModel):
            return [_trees(contrast, model) for contrast in contrasts]
        if isinstance(model, OrganAdditive) and contrasts[0].target.concept is None:
            return [self._by_branch(contrast, model, seed) for contrast in contrasts]
        return [self._agnostic(contrast, seed) for contrast in contrasts]

    def _by_branch(self, contrast: Contrast, model: OrganAdditive, seed: int) -> Attribution:
        """The Shapley values of a sum are the sums of its terms', and each term has few players."""
        values, variables = (
            contrast.ends.new_zeros(contrast.players.shape),
            len(model.schema.series),
        )
        for place in model.places:
            game = copy(contrast)
            game.players = contrast.players.clone()
            game.players[:, [i for i in range(variables) if i not in model.variables(place)]] = (
                False
            )
            vars(game)["evaluate"] = partial(_branch, model, place)
            sides = (
                game.evaluate(x, game.lengths, game.lengths) for x in (game.absent, game.present)
            )
            for case, ends in enumerate(torch.stack(list(sides), dim=1)):
                if (count := int(game.players[case].sum())) > 1:
                    plan = design(
                        count, self.samples // 2 if 2**count > self.samples else self.samples, seed
                    )
                    found = plan.solve(_play(game, case, plan.coalitions), *ends)
                values[case, game.players[case]] += found if count > 1 else ends.diff()
        return Attribution(values, "log-odds", total=_logit_gap(contrast))

    def _agnostic(self, contrast: Contrast, seed: int) -> Attribution:
        values = contrast.ends.new_zeros(contrast.players.shape)
        for case, players in enumerate(contrast.players):
            count = int(players.sum())
            if count <= 1:
                values[case, players] = contrast.ends[case].diff()
            elif 2**count - 2 <= self.samples:
                values[case, players] = _exact(contrast, case).to(values)
            else:
                plan = design(count, self.samples, seed)
                outputs = _play(contrast, case, plan.coalitions)
                values[case, players] = plan.solve(outputs, *contrast.ends[case])
        return Attribution(values, contrast.target.scale, total=contrast.ends.diff()[:, 0])


def _branch(
    model: OrganAdditive, place: int, channels: Tensor, lengths: Tensor, _: Tensor
) -> Tensor:
    return model.branch_log_odds(place, channels, lengths)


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


def _linear(contrast: Contrast, weights: Tensor) -> Attribution:
    import shap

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


def _trees(contrast: Contrast, model: TreeModel) -> Attribution:
    import shap

    present, absent = contrast.present[:, 0], contrast.absent[:, 0]
    score = _score(contrast, model.platt.scores)
    values = present.new_zeros(contrast.players.shape)
    count = values.shape[1]
    for case in range(len(values)):
        game = _player_tree(
            model.trees, model.encoder.owners, present[case], absent[case], score[case]
        )
        if game:
            explainer = shap.TreeExplainer(
                {"trees": game}, np.zeros((1, count)), feature_perturbation="interventional"
            )
            found = explainer.shap_values(np.ones((1, count)), check_additivity=False)
            values[case] = torch.from_numpy(found[0]).to(values)
    if model.votes:
        total = (model.trees(present) - model.trees(absent)).gather(1, score[:, None])[:, 0]
        return Attribution(values, "vote share", total=total)
    return Attribution(
        values * model.platt.slope, _logit_scale(contrast), total=_logit_gap(contrast)
    )


def _player_tree(
    trees: Trees, owners: Tensor, record: Tensor, baseline: Tensor, score: Tensor
) -> list[dict[str, np.ndarray]]:
    """The trees, rewritten to ask "is this feature as in the record?" at each split.

    Summing the Shapley values of a variable's several channels would not give the variable's own.
    Splits that send record and baseline the same way drop out, which leaves very small trees.
    """
    channel, node = trees.channel.long(), torch.arange(len(trees.channel), device=record.device)
    kept, left_out = (
        trees.branches[node, (side[channel] > trees.threshold).long()].cpu().numpy()
        for side in (record, baseline)
    )
    forks = kept != left_out
    onward = np.where(forks, np.arange(len(forks)), kept)
    while ((further := onward[onward]) != onward).any():
        onward = further
    kept, left_out = onward[kept], onward[left_out]
    player, value = owners[channel].cpu().numpy(), trees.value[:, score].cpu().numpy()

    rewritten = []
    for root in onward[trees.roots.cpu().numpy()]:
        if not forks[root]:
            continue
        nodes, first_child = [root], []
        for at in nodes:
            first_child.append(len(nodes) if forks[at] else -1)
            if forks[at]:
                nodes += [left_out[at], kept[at]]
        left = np.array(first_child)
        rewritten.append(
            {
                "children_left": left,
                "children_right": np.where(left < 0, -1, left + 1),
                "children_default": left,
                "features": np.where(left < 0, -1, player[nodes]),
                "thresholds": np.full(len(nodes), 0.5),
                "values": value[nodes, None].astype(np.float64),
                "node_sample_weight": np.ones(len(nodes)),
            }
        )
    return rewritten
