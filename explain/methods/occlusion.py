"""Occlusion: how far the estimate moves when one player, step or cell alone is left out."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from explain.attribution import Attribution
from explain.methods.base import Method
from explain.players.base import Players

AT_ONCE = 1024


@dataclass
class Occlusion(Method):
    name = "occlusion"
    details_add_up = False
    cells: bool = True
    """Also score each ICU measurement, which takes one evaluation apiece."""

    def attribute(self, parts: list[Players], seed: int) -> list[Attribution]:
        results = []
        for players in parts:
            falls = _each_alone(players, players.active, players.keeping)
            results.append(found := Attribution(falls, players.forward.scale))
            if players.active_steps.any():
                found.steps = _each_alone(players, players.active_steps, players.keeping_steps)
                found.cells = players.without_cells() if self.cells else None
        return results


def _each_alone(players: Players, active: Tensor, play: Callable[[int, Tensor], Tensor]) -> Tensor:
    falls = players.ends.new_zeros(active.shape)
    everyone = torch.arange(active.shape[1], device=active.device)
    for case in active.any(1).nonzero()[:, 0].tolist():
        for out in everyone[active[case]].split(AT_ONCE):
            falls[case, out] = players.ends[case, 1] - play(case, everyone != out[:, None])
    return falls
