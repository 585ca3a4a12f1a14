"""The recipe of the shipped weights. It replaces their folders in `zoo/weights/`."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import wardlight
from benchmarks.race import Row
from datamodules.core.cohort import Cohort
from datamodules.core.task import NO_LABEL
from datamodules.icu.source import IcuSource
from wardlight.config.compose import configure, parse
from wardlight.inference.pretrained import WEIGHTS
from wardlight.report import model_card
from wardlight.run import pretraining

GENERAL = "icu-base"
RECIPES = {
    GENERAL: (
        "physionet2012",
        "model=multitask data.batch_size=128 data.validation_share=0.1 data.public=true "
        "optimizer.learning_rate=0.008 optimizer.weight_decay=0.1",
    ),
    "physionet2012-sofa-concept": ("physionet2012", "experiment=physionet2012 folds=5"),
    "physionet2012-organ-additive": (
        "physionet2012",
        "experiment=physionet2012 folds=5 model=organ_additive",
    ),
    "physionet2012-lstm": ("physionet2012", "experiment=physionet2012 folds=5 model=lstm"),
    "heart-failure-forest": ("heart-failure", "experiment=heart_failure folds=5"),
    "breastmnist-cnn": ("breastmnist", "experiment=breastmnist"),
}
"""name -> its data's folder, and its settings. PhysioNet 2012's holds sets a and b alone."""
SAME_HOSPITAL = (
    "These stays come from MIMIC-II, so MIMIC-III and MIMIC-IV have patients of the same hospital, "
    "and some of the same patients."
)


def rebuild(name: str, data: Path) -> Iterator[Row]:
    folder, settings = RECIPES[name]
    if name == GENERAL:
        yield _pretrain(data / folder, data / "physionet2019", settings)
        return
    with tempfile.TemporaryDirectory() as scratch:
        fixed = ("wandb.mode=disabled", f"data.path={data / folder}")
        run = wardlight.train(*settings.split(), *fixed, run_dir=scratch)
        install(name, run)
        yield {"name": name, "auroc": run.metrics["test"]["auroc"]["value"]}


def _pretrain(first: Path, second: Path, settings: str) -> Row:
    """PhysioNet 2012 serves three times, since its Outcomes files tell more than who died."""
    deaths, sepsis = IcuSource().read(first), IcuSource().read(second)
    if (len(deaths), len(sepsis)) != (8000, 20336):
        raise SystemExit(f"{first} must hold sets a and b alone, and {second} set A alone.")
    files = [pd.read_csv(first / f"Outcomes-{part}.txt", dtype={"RecordID": str}) for part in "ab"]
    told = pd.concat(files).set_index("RecordID").loc[deaths.ids]
    days = told["Length_of_stay"]

    def labelled(outcome: str, labels: np.ndarray) -> Cohort:
        layout = replace(deaths.layout, task=replace(deaths.layout.task, outcome=outcome))
        return replace(deaths, layout=layout, labels=labels.astype(np.int8).repeat(deaths.lengths))

    deaths.notes.append(SAME_HOSPITAL)
    cohorts = [
        deaths,
        labelled("early death, by day 5", told["Survival"].between(0, 5).to_numpy()),
        labelled("long hospital stay, over 10 days", np.where(days < 0, NO_LABEL, days > 10)),
        sepsis,
    ]
    with tempfile.TemporaryDirectory() as scratch:
        own = configure(parse(settings.split()))
        scores = pretraining.train(own, cohorts, Path(scratch), _command(GENERAL))
        _replace(GENERAL, Path(scratch))
    return {"name": GENERAL} | {outcome: found["auroc"] for outcome, found in scores.items()}


def _command(name: str) -> str:
    return f"python -m benchmarks weights --only {name} --data FOLDER"


def _replace(name: str, run: Path) -> None:
    shutil.rmtree(WEIGHTS / name, ignore_errors=True)
    shutil.copytree(run / "model", WEIGHTS / name)


def install(name: str, run: wardlight.Run) -> None:
    _replace(name, run.folder)
    card = model_card(wardlight.load(run).model, run.metrics, _command(name))
    (WEIGHTS / name / "README.md").write_text(card, "utf-8")
