"""Occlusion: how far the estimate moves when one feature, hour or cell alone is left out."""

from dataclasses import dataclass

import torch
from torch import Tensor

from explain.contrast import Attribution, Contrast
from explain.method import Method

HOURS_AT_ONCE = 32


@dataclass
class Occlusion(Method):
    name = "occlusion"
    cells_add_up = False
    cells: bool = True
    """Also score each measurement, which takes one evaluation apiece."""

    def attribute(self, contrasts: list[Contrast], seed: int) -> list[Attribution]:
        return [self._attribute(contrast) for contrast in contrasts]

    def _attribute(self, contrast: Contrast) -> Attribution:
        players, whole = contrast.players, contrast.ends[:, 1]
        result = Attribution(whole.new_zeros(players.shape), contrast.target.scale)
        all_but = ~torch.eye(players.shape[1], dtype=torch.bool, device=players.device)
        for case in players.any(1).nonzero()[:, 0].tolist():
            without = contrast.keeping(case, all_but[players[case]])
            result.features[case, players[case]] = whole[case] - without
        if contrast.aspect == "value":
            result.steps, cells = self._over_time(contrast)
            result.cells = cells if self.cells else None
        return result

    def _over_time(self, contrast: Contrast) -> tuple[Tensor, Tensor]:
        edited, whole = contrast.edited, contrast.ends[:, 1]
        steps, cells = whole.new_zeros(edited.shape[:2]), whole.new_zeros(edited.shape)
        every_hour = torch.arange(edited.shape[1], device=edited.device)
        for case in edited.any(2).any(1).nonzero()[:, 0].tolist():
            for hours in edited[case].any(1).nonzero()[:, 0].split(HOURS_AT_ONCE):
                # Option 0 is the record, and option i has the i-th of these hours left out.
                keep = every_hour != torch.cat([hours.new_tensor([-1]), hours])[:, None]
                options = contrast.embed(contrast.with_steps(case, keep))
                option = torch.arange(1, len(hours) + 1, device=hours.device)
                choices = option[:, None].expand(-1, contrast.players.shape[1])
                steps[case, hours] = whole[case] - contrast.choosing(case, options, choices)
                if self.cells:
                    at, variable = edited[case, hours].nonzero().T
                    one = torch.nn.functional.one_hot(variable, contrast.players.shape[1])
                    without = contrast.choosing(case, options, one * option[at, None])
                    cells[case, hours[at], variable] = whole[case] - without
        return steps, cells
