"""Activation maximisation, beside the test cases that excite the model most."""

from functools import partial
from pathlib import Path
from typing import Any

from callbacks.base import Explaining, Occasion
from datamodules.io.storage import write_json
from explain.kinds import figures_of
from explain.views.preferred import ActivationMaximization
from zoo.core.model import Model


class PreferredInputs(Explaining):
    """Writes `preferred.json` at test time. The result also stays in `result`."""

    def __init__(
        self,
        method: ActivationMaximization | None = None,
        folder: str | Path | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(folder, every_n_epochs=0)
        self.method, self.seed = method or ActivationMaximization(), seed
        self.result: list[dict[str, Any]] = []

    def check(self, model: Model) -> None:
        self.method.check(model)

    def run(self, occasion: Occasion) -> None:
        if occasion.rank:
            return
        model, ids = occasion.model, occasion.collator.cohort.ids
        self.result = self.method.find(model, occasion.data.batches("test"), ids.item, self.seed)
        if occasion.folder is not None:
            write_json(occasion.folder / "preferred.json", self.result)
        draw = partial(figures_of(model).preferred, self.result, model.schema)
        occasion.figure("patients/preferred", draw, patients=1)
