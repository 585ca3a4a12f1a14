"""Attributions of a user's own sequences in words."""

from explain.attribution import Attribution, Item
from explain.players.sequence import SequencePlayers
from explain.wording.base import Wording


class SequenceWording(Wording):
    players: SequencePlayers
    reference = "a sequence as long, with median values"

    def describe(self, case: int, player: int, found: Attribution) -> Item:
        feature, mean = self.players.feature(case, player), self.players.own_values(case)[player]
        shown = f"averaging {feature.show(mean)}"
        phrase = f"{feature.label} {shown} (typical {feature.show(feature.typical, unit=False)})"
        return Item(feature, None, mean, shown, float(found.features[case, player]), phrase)

    def condition(self, case: int, player: int, value: float) -> str:
        return f"averaging {super().condition(case, player, value)}"
