"""BrEaST, benign against malignant, in four folds, with and without the masks in training.

Every setting is the default. Each scan is tested once, and the AUROC is that of all folds' test
predictions together. A run explains only a few cases, since checking them is slow, so here every
test case is explained afterwards by the model of its fold.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

import wardlight
from benchmarks.race import Row
from datamodules.core.collate import Collator
from datamodules.images.source import ImageSource
from explain.kinds import pose
from explain.methods.base import explaining, make_method
from explain.question import Question
from wardlight.run.folder import Run
from zoo import saving

FOLDS = 4
METHODS = {"classifier_explainer": "mask", "cnn": "gradcam", "protopnet": "prototypes"}
RUNS = {
    model + suffix: (model, settings)
    for model in METHODS
    for suffix, settings in {"": (), "-no-masks": ("model.outside=0",)}.items()
}


def four_folds(name: str, data: Path) -> Iterator[Row]:
    model, settings = RUNS[name]
    with tempfile.TemporaryDirectory() as scratch:
        table, start = Path(scratch) / "labels.csv", perf_counter()
        _lesions((data / "breast-ultrasound").absolute()).to_csv(table, index=False)
        run = wardlight.train(
            *("experiment=images", "explain=none", "wandb.mode=disabled", *settings),
            data={"path": table, "positive": "malignant"},
            model=model,
            folds=FOLDS,
            run_dir=Path(scratch) / "run",
        )
        seconds, scores = perf_counter() - start, run.metrics["test"]["auroc"]
        checks = pd.DataFrame(_against_masks(run, table, METHODS[model]))
        yield {
            "name": name,
            "masks_in_training": run.metrics["marks"]["used_in_training"],
            "auroc": scores["value"],
            "low": scores["low"],
            "high": scores["high"],
            "cases": len(checks),
            **checks[["pointing", "inside", "overlap", "chance_pointing"]].mean(),
            "seconds": seconds,
        }


def _lesions(folder: Path) -> pd.DataFrame:
    """Without the four normal scans."""
    table = pd.read_csv(folder / "labels.csv").query("label != 'normal'")
    return table.assign(**{key: f"{folder}/" + table[key] for key in ("image", "mask")})


def _against_masks(run: Run, table: Path, method: str) -> Iterator[dict[str, float]]:
    tested = pd.read_parquet(run.folder / "predictions.parquet")
    for fold, ids in tested.groupby("fold")["id"]:
        model = saving.load(run.fold(fold) / "model")
        cohort = ImageSource().read(table, labelled=False, like=model.schema)
        cases = np.flatnonzero(np.isin(cohort.ids, ids))
        with explaining(model):
            for batch in Collator(cohort, model.schema).batches(cases):
                parts = pose(model, batch, Question())
                (found,) = make_method(method).attribute(parts, seed=0)
                for case in range(len(batch)):
                    yield {check: value for _, check, value in parts[0].own_checks(case, found)}
