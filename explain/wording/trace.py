"""Attributions of traces in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from explain.attribution import Attribution, Item
from explain.players.trace import TracePlayers
from explain.wording.base import Wording


class TraceWording(Wording):
    players: TracePlayers
    reference = "a case with no events, and the training cohort's median or commonest attributes"

    def describe(self, case: int, player: int, found: Attribution) -> Item:
        if player >= self.players.groups:
            return super().describe(case, player, found)
        feature, amount = self.players.feature(case, player), float(found.features[case, player])
        events = (
            (self.players.group[case, : self.players.lengths[case]] == player)
            .nonzero()[:, 0]
            .tolist()
        )
        shown = f"{len(events)} times" if len(events) > 1 else "once"
        where = f"{shown}, first as" if len(events) > 1 else "as"
        phrase = f"{feature.label} ({where} event {events[0]})"
        return Item(
            feature,
            player if self.players.question.by_event else None,
            len(events),
            shown,
            amount,
            phrase,
        )

    def details(self, case: int, found: Attribution) -> Iterator[tuple[int | None, Item]]:
        if found.steps is not None:
            amounts = found.steps[case].tolist()
            for step, player in enumerate(
                self.players.group[case, : self.players.lengths[case]].tolist()
            ):
                yield (
                    player,
                    Item(self.players.feature(case, player), step, np.nan, "", amounts[step]),
                )

    def about(self, case: int) -> dict[str, Any]:
        trace = [
            self.players.names[code]
            for code in self.players.activity[case, : self.players.lengths[case]].tolist()
        ]
        return super().about(case) | {"trace": trace}
