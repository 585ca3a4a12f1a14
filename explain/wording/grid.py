"""Attributions of EEG windows and images in words."""

from typing import Any

import numpy as np

from explain.attribution import Attribution, Item
from explain.players.grid import GridPlayers
from explain.wording.base import Wording

STORED_PER_SECOND = 16


class GridWording(Wording):
    players: GridPlayers

    def describe(self, case: int, player: int, found: Attribution) -> Item:
        feature, second = self.players.feature(case, player), player % self.players.across
        step, shown, phrase = None, feature.name, f"The {feature.label} ({feature.name})"
        if self.players.encoder.is_signal:
            step, shown = second, f"{second} to {second + 1} s"
            phrase = f"{feature.label} from {shown}"
        return Item(feature, step, np.nan, shown, float(found.features[case, player]), phrase)

    def about(self, case: int) -> dict[str, Any]:
        marked = self.players.encoder.marked(self.players.inputs)
        return {
            "baseline": "a flat line" if self.players.encoder.is_signal else "an even grey",
            "series": self.players.inputs.series[case].flatten().cpu().numpy(),
            "marks": None if marked is None else marked[case].flatten().cpu().numpy(),
        }

    def drawn(self, case: int, method: str, found: Attribution) -> dict[str, Any]:
        every = max(int(self.players.encoder.task.rate) // STORED_PER_SECOND, 1)
        heat = self.players.heat(case, found)[:, every // 2 :: every]
        return super().drawn(case, method, found) | {f"heat_{method}": heat.flatten().cpu().numpy()}
