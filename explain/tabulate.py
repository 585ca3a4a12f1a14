"""One method's tensors for one case -> rows of the result tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from explain import sentences
from explain.contrast import Attribution, Contrast
from explain.method import Method

SENTENCES = 8
Row = dict[str, Any]


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


@dataclass
class CaseView:
    """One case of one contrast, and a method's attribution of it."""

    contrast: Contrast
    found: Attribution
    case: int
    since: int | None

    def __post_init__(self) -> None:
        contrast, case = self.contrast, self.case
        steps = int(contrast.batch.lengths[case])
        self.features = contrast.model.schema.features
        self.series = _array(contrast.batch.series[case, :steps])
        self.baseline = _array(contrast.baseline.series[case, :steps])
        self.edited = _array(contrast.edited[case, :steps])
        self.static = _array(contrast.batch.static[case])
        self.totals = _array(self.found.features[case])
        self.cells = None if self.found.cells is None else _array(self.found.cells[case, :steps])
        self.listed = np.flatnonzero(_array(contrast.players[case]) | (self.totals != 0)).tolist()

    def describe(self, i: int) -> tuple[float, str, str]:
        """A feature's value, that value in words, and the subject of its sentence."""
        feature, variables = self.features[i], self.series.shape[1]
        if i >= variables:
            value = float(self.static[i - variables])
            shown, phrase = feature.show(value), sentences.static_phrase(feature, value)
            value = value if feature.categories is None else np.nan
        elif self.contrast.aspect == "measuring":
            own, usual = (int((~np.isnan(x[:, i])).sum()) for x in (self.series, self.baseline))
            value, shown = own, f"measured in {own} h" if own else "not measured"
            phrase = sentences.measuring_phrase(feature, own, usual, self.since)
        else:
            values = self.series[:, i]
            weights = None if self.cells is None else self.cells[:, i] * np.sign(self.totals[i])
            among = self.edited[:, i] if self.edited[:, i].any() else ~np.isnan(values)
            hour = sentences.telling_hour(feature, values, among, weights)
            value, shown = float(values[hour]), feature.show(values[hour])
            phrase = sentences.value_phrase(feature, values, self.baseline[:, i], hour, self.since)
        if self.found.conditions is not None:
            shown = self.found.conditions[self.case][i]
            phrase = f"{feature.label} {shown}, against its other values,"
        return value, shown, phrase

    def rows(self, method: Method) -> Iterator[Row]:
        """With a null step for the whole record, and a null feature for a whole hour."""
        common = {"aspect": self.contrast.aspect, "scale": self.found.scale}

        def row(name: str | None, step: int | None, value: float, shown: str, amount: float) -> Row:
            described = {"feature": name, "step": step, "value": value, "shown": shown}
            return common | described | {"attribution": amount}

        for i in self.listed:
            feature, by_cell = self.features[i], self.cells is not None and i < self.cells.shape[1]
            if not (by_cell and method.cells_add_up):
                yield row(feature.name, None, *self.describe(i)[:2], self.totals[i])
            if self.cells is not None and by_cell:
                for hour in np.flatnonzero(~np.isnan(self.series[:, i])).tolist():
                    value = self.series[hour, i]
                    yield row(feature.name, hour, value, feature.show(value), self.cells[hour, i])
        if self.found.steps is not None:
            amounts = _array(self.found.steps[self.case])
            for hour in np.flatnonzero(self.edited.any(1)).tolist():
                yield row(None, hour, np.nan, "", amounts[hour])


def factors(views: list[CaseView], subject: str) -> Iterator[Row]:
    found = [(view, i, float(view.totals[i])) for view in views for i in view.listed]
    everything = sum(abs(amount) for *_, amount in found)
    for rank, (view, i, amount) in enumerate(sorted(found, key=lambda f: -abs(f[2]))):
        if amount:
            feature, scale, sentence = view.features[i], view.found.scale, None
            if rank < SENTENCES:
                did = sentences.effect(amount, scale, subject, abs(amount) / everything)
                sentence = f"{view.describe(i)[2]} {did}."
            yield {
                "feature": feature.name,
                "label": feature.label,
                "aspect": view.contrast.aspect,
                "attribution": amount,
                "scale": scale,
                "sentence": sentence,
            }
