"""Attributions of ICU stays in words."""

from typing import Any

import numpy as np
import torch

from explain.attribution import Attribution, Item
from explain.players.hourly import HourlyPlayers
from explain.wording import sentences
from explain.wording.base import Wording


class HourlyWording(Wording):
    players: HourlyPlayers
    reference = Wording.reference + ", measured as often as in the median stay"

    def describe(self, case: int, player: int, found: Attribution) -> Item:
        if player >= self.players.edited.shape[2]:
            return super().describe(case, player, found)
        feature, amount = self.players.feature(case, player), float(found.features[case, player])
        sides = (self.players.inputs.series, self.players.baselines.series, self.players.edited)
        values, baseline, edited = (side[case, :, player].cpu().numpy() for side in sides)
        since = self.players.question.since
        if self.players.aspect == "measuring":
            own, usual = (int((~np.isnan(side)).sum()) for side in (values, baseline))
            shown = f"measured in {own} h" if own else "not measured"
            phrase = sentences.measuring_phrase(feature, own, usual, since)
            return Item(feature, None, own, shown, amount, phrase)
        weights = None
        if found.cells is not None:
            weights = found.cells[case, :, player].cpu().numpy() * np.sign(amount)
        among = edited if edited.any() else ~np.isnan(values)
        hour = sentences.telling_hour(feature, values, among, weights)
        phrase = sentences.value_phrase(feature, values, baseline, hour, since)
        return Item(feature, None, values[hour], feature.show(values[hour]), amount, phrase)

    def condition(self, case: int, player: int, value: float) -> str:
        words = super().condition(case, player, value)
        if player >= self.players.edited.shape[2]:
            return words
        return "not measured" if np.isnan(value) else f"averaging {words}"

    def about(self, case: int) -> dict[str, Any]:
        since = self.players.question.since
        if since is None:
            return super().about(case)
        earlier = self.players.inputs[[case]].until(self.players.lengths.new_tensor([since + 1]))
        output = self.players.model.forward_last(
            self.players.model.encoder(earlier), earlier.lengths
        )
        return {
            "baseline": f"the same stay with nothing new measured after hour {since}",
            "since": since,
            "earlier_estimate": float(self.players.forward.of(output, torch.tensor([case]))),
        }
