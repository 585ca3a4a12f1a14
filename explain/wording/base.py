"""Attributions in words. `Wording` itself serves static features, and so tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from explain.attribution import Attribution, Item
from explain.players.base import Players
from explain.wording import sentences


@dataclass
class Wording:
    players: Players
    reference = "the training cohort's reference: median values and commonest categories"

    def describe(self, case: int, player: int, found: Attribution) -> Item:
        feature = self.players.feature(case, player)
        value = float(self.players.inputs.static[case, player - self.players.active.shape[1]])
        number = value if feature.categories is None else np.nan
        amount, phrase = (
            float(found.features[case, player]),
            sentences.static_phrase(feature, value),
        )
        return Item(feature, None, number, feature.show(value), amount, phrase)

    def condition(self, case: int, player: int, value: float) -> str:
        """The range or category of a value from `own_values`."""
        feature = self.players.feature(case, player)
        unknown = np.isnan(value) or (feature.categories is not None and value < 0)
        return feature.show(value) if unknown else feature.condition(feature.bin_of(value))

    def details(self, case: int, found: Attribution) -> Iterator[tuple[int | None, Item]]:
        """Attributions of single steps or cells, each with the player that it is a part of."""
        if found.cells is not None:
            values, amounts = (
                self.players.inputs.series[case].T.cpu().numpy(),
                found.cells[case].T.tolist(),
            )
            for i, step in np.argwhere(~np.isnan(values)).tolist():
                feature, value = self.players.feature(case, i), values[i, step]
                yield i, Item(feature, step, value, feature.show(value), amounts[i][step])
        if found.steps is not None:
            for step in self.players.active_steps[case].nonzero()[:, 0].tolist():
                yield None, Item(None, step, np.nan, "", float(found.steps[case, step]))

    def drawn(self, case: int, method: str, found: Attribution) -> dict[str, Any]:
        """A method's own columns for the table of cases."""
        return {} if found.records is None else {method: found.records[case]}

    def about(self, case: int) -> dict[str, Any]:
        """Columns for the table of cases."""
        return {"baseline": self.reference}
