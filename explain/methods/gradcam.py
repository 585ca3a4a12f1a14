"""Grad-CAM (Selvaraju et al. 2017), in the form of HiResCAM (Draelos and Carin 2020).

    heat = sum over the last feature maps of activation x gradient of the log-odds

Each cell keeps its own gradient, where the first paper averages them, so the heat is the cell's
part of the score. Nothing passes back through the backbone, which can therefore be any network.
"""

from dataclasses import dataclass, replace
from typing import cast

import torch

from explain.attribution import Attribution
from explain.methods.base import Method
from explain.players.base import Players
from explain.players.grid import GridPlayers
from explain.question import Question
from zoo.cnn import CNN
from zoo.core.model import Model


@dataclass
class GradCAM(Method):
    name = "gradcam"

    def refusal(self, model: Model, question: Question) -> str | None:
        return None if isinstance(model, CNN) else "it needs the pooled feature maps of model=cnn"

    def attribute(self, parts: list[Players], seed: int) -> list[Attribution]:
        players = cast(GridPlayers, parts[0])
        model, forward = cast(CNN, players.model), replace(players.forward, linked=True)
        views = [maps.requires_grad_() for maps in model.views(players.pictures)]
        with torch.enable_grad():
            output = model.forward_head(model.pool(views), players.present)
            slopes = torch.autograd.grad(forward.of(output, slice(None)).sum(), views)
        heat, *mirrored = ((maps * own).sum(1) for maps, own in zip(views, slopes, strict=True))
        heat = sum((each.flip(2) for each in mirrored), heat)
        return [players.from_heat(heat, "relevance")]
