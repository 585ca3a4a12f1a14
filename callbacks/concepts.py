"""Which concepts carry a concept model's predictions, and whether they are really used."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from callbacks.base import Explaining, Occasion
from datamodules.core.errors import InputError
from datamodules.io.storage import write_json
from explain.figures.hourly import course
from explain.selection import notable
from explain.views import concepts
from zoo.core.model import Model
from zoo.core.predictions import case_rows


class ConceptRelevance(Explaining):
    """Writes `concepts.json`. The latest result stays in `result`."""

    def __init__(self, folder: str | Path | None = None, every_n_epochs: int = 0) -> None:
        super().__init__(folder, every_n_epochs)
        self.result: dict[str, Any] = {}

    def check(self, model: Model) -> None:
        if not model.concepts:
            raise InputError(f"model={model.name} has no concepts. Remove ConceptRelevance.")

    def run(self, occasion: Occasion) -> None:
        if occasion.rank:
            return
        task, cohort, board = (
            occasion.model.task,
            occasion.collator.cohort,
            occasion.dashboard,
        )
        table = cohort.with_observed(cohort.named(occasion.scored))
        self.result = concepts.summarise(table, task)
        if occasion.folder is not None:
            write_json(occasion.folder / "concepts.json", self.result)
        patients = occasion.patients(occasion.scored["case"])
        board.numbers("concepts", self.result, patients)
        organs = pd.DataFrame(self.result["organs"]).T
        board.bars("concepts/contributions", organs["mean_contribution"], patients)
        for number, case in enumerate(notable(case_rows(table, task), task)["id"].head(3)):
            draw = partial(course, table[table["id"] == case], task)
            board.figure(f"patients/concepts/{number}", draw, patients=1)
