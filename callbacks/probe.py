"""The autoencoder probe: a hidden layer in two dimensions, and the company that mistakes keep."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from callbacks.base import Explaining, Occasion
from datamodules.core.errors import InputError
from datamodules.io.storage import write_json
from datamodules.module import Part
from explain.figures import common as figures
from explain.views import latent, probe
from zoo.core.model import Model
from zoo.layers.autoencoder import Autoencoder

GRID = ((16, 8), (32, 16), (64, 16), (128, 32))


class AutoencoderProbe(Explaining):
    """Writes `probe.json` at test time. The result also stays in `result`.

    One autoencoder for each entry of `grid` is trained on training cases, and the one that is most
    trustworthy on validation cases shows the test cases.
    """

    def __init__(
        self,
        layer: str | None = None,
        folder: str | Path | None = None,
        grid: Sequence[tuple[int, int]] = GRID,
        cases: int = 2000,
        seed: int = 0,
    ) -> None:
        super().__init__(folder, every_n_epochs=0)
        self.layer, self.grid, self.cases, self.seed = layer, grid, cases, seed
        self.result: dict[str, Any] = {}

    def check(self, model: Model) -> None:
        if not model.differentiable:
            raise InputError(f"model={model.name} has no hidden layer to probe. Use a network.")
        latent.find_layer(model, self.layer)

    def run(self, occasion: Occasion) -> None:
        from sklearn.decomposition import PCA

        sizes = (len(occasion.data.cases[part]) for part in ("validation", "test"))
        if occasion.rank or min(sizes) < latent.FEWEST_POINTS:
            return
        known, trained = self._intercept(occasion, "train")
        _, validation = self._intercept(occasion, "validation")
        cases, tested = self._intercept(occasion, "test")
        # One scale for all units keeps the layer's own distances.
        centre, scale = trained.mean(0), trained.std(0).mean() or 1
        trained, validation, tested = ((x - centre) / scale for x in (trained, validation, tested))

        coders = [Autoencoder(trained, sizes, self.seed) for sizes in self.grid]
        scores = [probe.trustworthiness(validation, c(validation)) for c in coders]
        best = int(np.argmax(scores))
        view, places = coders[best](tested), coders[best](trained)
        cluster = probe.clusters(view, len(occasion.model.task.classes), self.seed)
        cases = cases.assign(x=view[:, 0], y=view[:, 1], cluster=cluster)
        overall = Counter(trait for own in known["traits"] for trait in own)
        mistakes = []
        for row in cases.query("label != prediction").itertuples():
            found = probe.neighbours(
                view[row.Index], row.traits, places, list(known["traits"]), overall
            )
            found["nearest"] = known.iloc[found["nearest"]][["id", "label"]].to_dict("records")
            mistakes.append(
                {"id": row.id, "label": row.label, "prediction": row.prediction} | found
            )
        flat = PCA(2, random_state=self.seed).fit(trained).transform(tested)
        points = cases.drop(columns="traits")
        self.result = {
            "grid": [
                {"sizes": s, "trustworthiness": t} for s, t in zip(self.grid, scores, strict=True)
            ],
            "sizes": self.grid[best],
            "trustworthiness": probe.trustworthiness(tested, view),
            "pca_trustworthiness": probe.trustworthiness(tested, flat),
            "points": points.to_dict("records"),
            "mistakes": mistakes,
        }
        if occasion.folder is not None:
            write_json(occasion.folder / "probe.json", self.result)
        board, patients = occasion.dashboard, occasion.patients(points["case"])
        points = board.anonymous(points)
        board.numbers({"probe/trustworthiness": self.result["trustworthiness"]}, patients)
        board.table("probe/points", points, patients)
        occasion.figure("probe/plot", partial(figures.probe, points, occasion.model.task), patients)
        board.table("patients/probe", pd.DataFrame(mistakes).astype(str), patients=1)

    def _intercept(self, occasion: Occasion, part: Part) -> tuple[pd.DataFrame, np.ndarray]:
        """A sample of cases, each at its last step, and the layer's output for them."""
        model, collator = occasion.model, occasion.data.collators[part]
        cases = np.random.default_rng(self.seed).permutation(occasion.data.cases[part])[
            : self.cases
        ]
        batches = list(collator.batches(cases))
        cases = np.concatenate([batch.index for batch in batches])
        table = pd.DataFrame(
            {
                "case": cases,
                "id": collator.cohort.ids[cases],
                "label": np.array(model.task.classes)[collator.cohort.outcomes()[cases]],
                "traits": [own for batch in batches for own in probe.traits(model.schema, batch)],
            }
        )
        if part == "test":
            last = model.outcome.grouped(occasion.scored).groupby("case").last().loc[cases]
            table = table.assign(
                **{key: last[key].to_numpy(str) for key in ("label", "prediction")}
            )
        return table, np.concatenate([latent.activations(model, b, self.layer) for b in batches])
