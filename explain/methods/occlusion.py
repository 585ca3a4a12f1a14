"""Occlusion: how far the estimate moves when one player, step or cell alone is left out."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from explain.methods.base import Method
from explain.players.base import Attribution, Contrast

AT_ONCE = 1024


@dataclass
class Occlusion(Method):
    name = "occlusion"
    details_add_up = False
    cells: bool = True
    """Also score each ICU measurement, which takes one evaluation apiece."""

    def attribute(self, contrasts: list[Contrast], seed: int) -> list[Attribution]:
        results = []
        for contrast in contrasts:
            falls = _each_alone(contrast, contrast.players, contrast.keeping)
            results.append(found := Attribution(falls, contrast.target.scale))
            if contrast.step_players.any():
                found.steps = _each_alone(contrast, contrast.step_players, contrast.keeping_steps)
                found.cells = contrast.without_cells() if self.cells else None
        return results


def _each_alone(
    contrast: Contrast, players: Tensor, play: Callable[[int, Tensor], Tensor]
) -> Tensor:
    falls = contrast.ends.new_zeros(players.shape)
    everyone = torch.arange(players.shape[1], device=players.device)
    for case in players.any(1).nonzero()[:, 0].tolist():
        for out in everyone[players[case]].split(AT_ONCE):
            falls[case, out] = contrast.ends[case, 1] - play(case, everyone != out[:, None])
    return falls
