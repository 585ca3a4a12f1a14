"""Which concepts carry a concept model's predictions, and whether they are really used."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from callbacks.base import Explaining, Occasion
from callbacks.plain import Loader
from datamodules.core.errors import InputError
from datamodules.io.storage import write_json
from explain.figures.hourly import course
from explain.methods.base import explaining
from explain.selection import notable
from explain.views import concepts
from zoo.core.model import Model
from zoo.core.plain import Plain
from zoo.core.predictions import case_rows

OFFERED = ("concepts", "relevance")


class ConceptRelevance(Explaining):
    """Writes `concepts.json`. The latest result stays in `result`.

    A plain module offers two methods, `concepts` and `relevance`. Each takes the inputs of its
    `forward`, and gives [case, concept]. Their products are the concepts' contributions.
    """

    def __init__(
        self,
        folder: str | Path | None = None,
        every_n_epochs: int = 0,
        concepts: Sequence[str] | None = None,
        **loader: Any,
    ) -> None:
        super().__init__(folder, every_n_epochs, Loader(**loader))
        self.names = concepts
        self.result: dict[str, Any] = {}

    def check(self, model: Model) -> None:
        if isinstance(model, Plain):
            if not all(callable(getattr(model.module, name, None)) for name in OFFERED):
                raise InputError(
                    f"ConceptRelevance needs {model.name} to have the methods concepts(x) and "
                    "relevance(x), each of which gives [case, concept]."
                )
        elif not model.concepts:
            raise InputError(f"model={model.name} has no concepts. Remove ConceptRelevance.")

    def run(self, occasion: Occasion) -> None:
        if occasion.rank:
            return
        if isinstance(model := occasion.model, Plain):
            self.result = self._offered(model, occasion)
        else:
            self.result = self._organs(occasion)
        if occasion.folder is not None:
            write_json(occasion.folder / "concepts.json", self.result)
        occasion.dashboard.concepts(self.result, occasion.patients(occasion.scored["case"]))

    def _offered(self, model: Plain, occasion: Occasion) -> dict[str, Any]:
        rows, collator = occasion.scored, occasion.collator
        with explaining(model):
            batches = [
                batch.to(model.device) for batch in collator.batches(rows["case"].to_numpy())
            ]
            order = torch.cat([batch.index for batch in batches]).argsort()
            values, relevance = (
                torch.cat([model.call(name, batch) for batch in batches])[order].numpy(force=True)
                for name in OFFERED
            )
        names = self.names or [f"concept {k}" for k in range(values.shape[1])]
        if not len(names) == values.shape[1] == relevance.shape[1]:
            raise InputError(
                f"{model.name} gives {values.shape[1]} concepts and {relevance.shape[1]} "
                f"relevances, and concepts= names {len(names)}. Make them agree."
            )
        risks, events = model.outcome.ranking(rows), rows["label"] == model.task.classes[-1]
        found = concepts.shares(pd.DataFrame(values * relevance, columns=names), risks)
        bypass = concepts.bypass(values, relevance, events) if model.outcome.width == 1 else None
        return {"concepts": found, "bypass": bypass}

    def _organs(self, occasion: Occasion) -> dict[str, Any]:
        task, cohort, board = (
            occasion.model.task,
            occasion.collator.cohort,
            occasion.dashboard,
        )
        table = cohort.with_observed(cohort.named(occasion.scored))
        drawn = {
            f"case {number}": partial(course, table[table["id"] == case], task)
            for number, case in enumerate(notable(case_rows(table, task), task)["id"].head(3))
        }
        board.figures("patients/concepts", drawn, patients=1)
        return concepts.summarise(table, task)
