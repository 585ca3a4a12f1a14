"""The accounts that some models give of themselves, checked like any other explanation."""

from dataclasses import dataclass, replace
from typing import ClassVar, cast

import torch
from torch import Tensor

from explain.attribution import Attribution, Item
from explain.kinds import wording_of
from explain.methods.base import Method
from explain.methods.lrp import Rules
from explain.players.base import Players
from explain.players.grid import GridPlayers
from explain.question import Question
from zoo.classifier_explainer import ClassifierExplainer
from zoo.core.model import Model
from zoo.protopnet import ProtoPNet, similarity
from zoo.retain import RETAIN

FOCUS = 8
"""For the heat, a prototype's points go to its best patch and to those nearly as similar."""


class OwnMethod(Method):
    of: ClassVar[type[Model]]

    def refusal(self, model: Model, question: Question) -> str | None:
        return None if isinstance(model, self.of) else f"it has no {self.name} of its own"


@dataclass
class Contributions(OwnMethod):
    """RETAIN's terms, alpha_i W_out (beta_i * W[:, k]) x_ik, with x counted from the baseline.

    They add up from `start`, the score of the baseline under this case's own alpha and beta.
    """

    name, of = "contributions", RETAIN

    def attribute(self, parts: list[Players], seed: int) -> list[Attribution]:
        record = parts[0]
        model, column = cast(RETAIN, record.model), record.forward.target[:, None]

        def score(channels: Tensor) -> Tensor:
            output = model.forward_attending(channels, record.lengths, record.present)
            return output.logits.gather(1, column)[:, 0]

        slopes = torch.autograd.functional.vjp(lambda x: score(x).sum(), record.present)[1]
        end = model.forward_last(record.present, record.lengths).logits.gather(1, column)[:, 0]
        results = []
        for players in parts:
            found, start = (
                players.from_slopes(slopes, model.outcome.link_scale),
                score(players.absent),
            )
            results.append(replace(found, total=end - start, start=start))
            end = start
        return results


@dataclass
class Mask(OwnMethod):
    """Each tile's share of the mask. It counts for the predicted class."""

    name, of = "mask", ClassifierExplainer

    def attribute(self, parts: list[Players], seed: int) -> list[Attribution]:
        players = cast(GridPlayers, parts[0])
        mask = cast(ClassifierExplainer, players.model).look(players.pictures)[1][:, 0]
        shares = mask / mask.sum((1, 2), keepdim=True) * players.leaning[:, None, None]
        found = players.from_heat(shares, "mask share")
        return [replace(found, quality={"mask_area": mask.mean((1, 2))})]


@dataclass
class Prototypes(OwnMethod):
    """Each prototype's points, at the patch that looks most like it."""

    name, of = "prototypes", ProtoPNet

    def attribute(self, parts: list[Players], seed: int) -> list[Attribution]:
        players = cast(GridPlayers, parts[0])
        model, classes = cast(ProtoPNet, players.model), players.forward.target
        task, sources = model.task, model.sources
        best, distances = model.look(players.pictures)
        points, maps = model.points(best, classes), similarity(distances).flatten(2)
        spread = (FOCUS * maps / best[..., None]).softmax(2) * points[..., None]
        scale = model.outcome.link_scale
        sides = [spread.clamp(min=0).sum(1), spread.clamp(max=0).sum(1)]
        # A pretrained network may have layers that no rule can trace, and its cells are small.
        heat = spread.sum(1).view_as(distances[:, 0])
        found = players.from_heat(
            heat if model.trunk else _traced(model, players.pictures, sides), scale
        )
        logits = model.forward_head(best, players.present).logits.gather(1, classes[:, None])[:, 0]
        found.total = logits - model.outcome.offset[classes.clamp(max=model.outcome.width - 1)]

        # Places are the centres of cells, as shares of the picture's height and width.
        shape = best.new_tensor(distances.shape[2:])
        cells = torch.stack(torch.unravel_index(maps.argmax(2), distances.shape[2:]), 2)
        here, there = ((each + 0.5) / shape for each in (cells, model.cells))
        rows, columns = (here * best.new_tensor(players.tiles.shape)).long().unbind(2)
        found.items, found.records = [], []
        for case, tiles in enumerate(players.tiles[rows, columns].tolist()):
            items, records = list[Item](), []
            for j in model.weights.any(0).nonzero()[:, 0].tolist():
                own = task.say(task.classes[int(model.belongs[:, j].int().argmax())])
                source = f"training case {sources[j]}" if sources else f"prototype {j}"
                part = wording_of(players).describe(case, tiles[j], found)
                words = f"part of {source} ({own}, similarity {best[case, j]:.2f})"
                like = (
                    "looks like" if best[case, j] >= similarity(best.new_ones(())) else "is unlike"
                )
                item = part._replace(
                    value=float(best[case, j]),
                    shown=f"prototype {j}",
                    attribution=float(points[case, j]),
                    phrase=f"{part.phrase} {like} {words}, which",
                )
                items.append(item)
                record = {
                    "prototype": j,
                    "source": source,
                    "class": own,
                    "points": item.attribution,
                }
                places = {"here": here[case, j].tolist(), "there": there[j].tolist()}
                records.append(record | places | {"similarity": item.value})
            found.items.append(items)
            found.records.append(records)
        return [found]


def _traced(model: ProtoPNet, pictures: Tensor, sides: list[Tensor]) -> Tensor:
    """[case, row, column] the points of each side [case, patch], at what excites those patches.

    A patch sees far beyond its own cell, and a map that is merely enlarged can miss a finding at
    the edge of its view (see Gautam et al., "This looks more like that"). Each side keeps its sum.
    """
    pictures, heat = pictures.clone().requires_grad_(), torch.zeros_like(pictures[:, 0])
    with torch.enable_grad():
        with Rules(0, gamma=1):
            excitement = model.backbone(pictures).sum(1).flatten(1)
        shares = excitement / excitement.detach().clamp(min=1e-12)
        slopes = [
            torch.autograd.grad(shares, pictures, side, retain_graph=True)[0] for side in sides
        ]
    for side, slope in zip(sides, slopes, strict=True):
        sizes = (slope * pictures).sum(1).abs() + 1e-20
        heat += sizes / sizes.sum((1, 2), keepdim=True) * side.sum(1)[:, None, None]
    return heat
