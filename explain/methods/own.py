"""The accounts that two models give of themselves, checked like any other explanation."""

from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Tensor

from explain.methods.base import Method
from explain.methods.lrp import Rules
from explain.players.base import Attribution, Contrast, Item
from explain.players.grid import GridContrast
from explain.question import Question
from zoo.classifier_explainer import ClassifierExplainer
from zoo.core.model import Model
from zoo.protopnet import ProtoPNet, similarity

FOCUS = 8
"""For the heat, a prototype's points go to its best patch and to those nearly as similar."""


class OwnMethod(Method):
    def refusal(self, model: Model, question: Question) -> str | None:
        return None if model.own_method == self.name else f"it has no {self.name} of its own"


@dataclass
class Mask(OwnMethod):
    """Each tile's share of the mask. It counts for the predicted class."""

    name = "mask"

    def attribute(self, contrasts: list[Contrast], seed: int) -> list[Attribution]:
        contrast = cast(GridContrast, contrasts[0])
        mask = cast(ClassifierExplainer, contrast.model).look(contrast.pictures)[1][:, 0]
        shares = mask / mask.sum((1, 2), keepdim=True) * contrast.leaning[:, None, None]
        found = contrast.from_heat(shares, "mask share")
        return [replace(found, quality={"mask_area": mask.mean((1, 2))})]


@dataclass
class Prototypes(OwnMethod):
    """Each prototype's points, at the patch that looks most like it."""

    name = "prototypes"

    def attribute(self, contrasts: list[Contrast], seed: int) -> list[Attribution]:
        contrast = cast(GridContrast, contrasts[0])
        model, classes = cast(ProtoPNet, contrast.model), contrast.target.classes
        task, sources = model.schema.task, model.sources
        best, distances = model.look(contrast.pictures)
        points, maps = model.points(best, classes), similarity(distances).flatten(2)
        spread = (FOCUS * maps / best[..., None]).softmax(2) * points[..., None]
        scale = "log-odds" if len(task.classes) == 2 else "class score"
        sides = (spread.clamp(min=0), spread.clamp(max=0))
        found = contrast.from_heat(
            _traced(model, contrast.pictures, [s.sum(1) for s in sides]), scale
        )
        logits = model.head(best, contrast.present).logits.gather(1, classes[:, None])[:, 0]
        found.total = logits - model.platt.offset[classes.clamp(max=model.platt.scores - 1)]

        # Places are the centres of cells, as shares of the picture's height and width.
        shape = best.new_tensor(distances.shape[2:])
        cells = torch.stack(torch.unravel_index(maps.argmax(2), distances.shape[2:]), 2)
        here, there = ((each + 0.5) / shape for each in (cells, model.cells))
        rows, columns = (here * best.new_tensor(contrast.tiles.shape)).long().unbind(2)
        found.items, found.records = [], []
        for case, tiles in enumerate(contrast.tiles[rows, columns].tolist()):
            items, records = list[Item](), []
            for j in model.weights.any(0).nonzero()[:, 0].tolist():
                own = task.say(task.classes[int(model.belongs[:, j].int().argmax())])
                source = f"training case {sources[j]}" if sources else f"prototype {j}"
                part = contrast.describe(case, tiles[j], found)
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
