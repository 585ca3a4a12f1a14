"""Global views of a table model, and rules for its notable cases."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from callbacks.base import Explaining, Occasion
from callbacks.dashboard import MOST_BARS
from datamodules.core.errors import InputError
from datamodules.io.storage import write_json
from datamodules.module import Part
from explain.figures import table as table_figures
from explain.methods.base import explaining
from explain.selection import notable
from explain.views import effects
from explain.wording import rules
from zoo.core.model import Model
from zoo.layers.trees import TreeModel
from zoo.tree import Tree

MOST_ROWS = 2000
CURVE_ROWS = 300
CURVES = 6
ANCHOR_FEATURES = 10


class TableViews(Explaining):
    """Writes `views.json` at test time. The result also stays in `result`.

    Without `curves`, it has only the importances and the anchors.
    """

    def __init__(
        self, folder: str | Path | None = None, seed: int = 0, curves: bool = True
    ) -> None:
        super().__init__(folder, every_n_epochs=0)
        self.seed, self.curves = seed, curves
        self.result: dict[str, Any] = {}

    def check(self, model: Model) -> None:
        if model.schema.series:
            raise InputError("TableViews needs a table. Remove the callback.")

    def run(self, occasion: Occasion) -> None:
        if occasion.rank:
            return
        with explaining(occasion.model):
            self.result = self._views(occasion)
        if occasion.folder is not None:
            write_json(occasion.folder / "views.json", self.result)
        board, schema = occasion.dashboard, occasion.model.schema
        # Curves and splits name single values and rare categories, so they count as individuals.
        if self.curves:
            occasion.figure(
                "patients/effects", partial(table_figures.effects, self.result, schema), 1
            )
        common = [row for row in self.result["importance"] if board.allows(row["patients"])]
        if common:
            rises = pd.Series({row["label"]: row["permutation"] for row in common})
            fewest = min(row["patients"] for row in common)
            board.bars("table/importance", rises.nlargest(MOST_BARS), fewest)

    def _views(self, occasion: Occasion) -> dict[str, Any]:
        model, data, rng = occasion.model, occasion.data, np.random.default_rng(self.seed)

        def sample(part: Part) -> tuple[np.ndarray, ...]:
            cases = rng.permutation(data.cases[part])[:MOST_ROWS]
            batch = data.collators[part][cases]
            assert batch.labels is not None
            patients = data.collators[part].cohort.patients[cases]
            return (
                batch.static.numpy(),
                patients,
                batch.labels[:, 0].numpy(),
                batch.numbers[:, 0].numpy(),
            )

        (trained, patients, *_), (tested, _, labels, numbers) = sample("train"), sample("test")
        rises = effects.permutation_importance(model, tested, labels, numbers, self.seed)
        impurity = effects.impurity_importance(model) if isinstance(model, TreeModel) else None
        ranked = np.argsort(-rises, kind="stable").tolist()
        importance = [
            {
                "label": feature.label,
                "permutation": rises[i],
                "impurity": None if impurity is None else impurity[i],
                "patients": len(set(patients[trained[:, i] != feature.typical])),
            }
            for i, feature in enumerate(model.schema.static)
        ]
        event, anchors = len(model.outcome.names) - 1, {}
        for case in notable(occasion.scored, model.task)["case"]:
            row = occasion.collator[[case]].static[0].numpy()
            name = str(occasion.collator.cohort.ids[case])
            anchors[name] = rules.anchor(model, row, trained, ranked[:ANCHOR_FEATURES], self.seed)
        return {
            "importance": importance,
            "scale": model.outcome.scale,
            "curves": [
                effects.curves(model, trained[:CURVE_ROWS], i, event)
                for i in ranked[: CURVES * self.curves]
            ],
            "surrogate": None
            if isinstance(model, Tree) or not self.curves
            else rules.surrogate(model, trained, tested, self.seed),
            "anchors": anchors,
        }
