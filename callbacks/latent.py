"""PCA and t-SNE of a named layer, coloured by class, with mistakes marked."""

from collections import ChainMap
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from callbacks.base import Explaining, Occasion
from callbacks.plain import Loader
from datamodules.io.storage import write_table
from explain.figures import common as figures
from explain.question import Question
from explain.selection import choose, in_groups
from explain.views import latent
from zoo.core.model import Model


class LatentProjection(Explaining):
    """Writes `latent.parquet` for up to `cases` random cases. It also stays in `result`."""

    def __init__(
        self,
        layer: str | None = None,
        folder: str | Path | None = None,
        cases: int = 500,
        every_n_epochs: int = 0,
        seed: int = 0,
        **loader: Any,
    ) -> None:
        super().__init__(folder, every_n_epochs, Loader(**loader))
        self.layer, self.cases, self.seed = layer, cases, seed
        self.result: pd.DataFrame | None = None

    def check(self, model: Model) -> None:
        latent.find_layer(model, self.layer)

    def run(self, occasion: Occasion) -> None:
        task, cohort = occasion.model.task, occasion.collator.cohort
        rows = choose(occasion.scored, cohort, task, Question(), self.cases, self.seed, False)
        if len(rows) < latent.FEWEST_POINTS:
            return

        def own() -> dict[int, np.ndarray]:
            points: dict[int, np.ndarray] = {}
            for group in in_groups(rows.iloc[occasion.rank :: occasion.ranks], most=256):
                batch = occasion.collator[group["case"].to_numpy()]
                batch = batch.until(torch.tensor(group["steps"].to_numpy()))
                found = latent.activations(occasion.model, batch, self.layer)
                points |= dict(zip(group["case"], found, strict=True))
            return points

        gathered = dict(ChainMap(*occasion.from_each_rank(own)))
        if occasion.rank:
            return
        views = latent.project(np.stack([gathered[case] for case in rows["case"]]), self.seed)
        self.result = cohort.named(
            occasion.model.outcome.grouped(rows)
            .filter(["case", "hour", "label", "prediction"])
            .assign(**views)
        )
        if occasion.folder is not None:
            write_table(occasion.folder / "latent.parquet", self.result)
        points, patients = (
            occasion.dashboard.anonymous(self.result),
            occasion.patients(rows["case"]),
        )
        occasion.dashboard.table("latent/points", points, patients)
        occasion.figure("latent/plot", partial(figures.latent, points, task), patients)
