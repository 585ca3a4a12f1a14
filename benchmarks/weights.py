"""The recipe of the shipped weights. It replaces their folders in `zoo/weights/`."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import wardlight
from benchmarks.race import Row
from wardlight.inference.pretrained import WEIGHTS
from wardlight.report import model_card

RECIPES = {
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


def rebuild(name: str, data: Path) -> Iterator[Row]:
    folder, settings = RECIPES[name]
    with tempfile.TemporaryDirectory() as scratch:
        fixed = ("wandb.mode=disabled", f"data.path={data / folder}")
        run = wardlight.train(*settings.split(), *fixed, run_dir=scratch)
        install(name, run)
        yield {"name": name, "auroc": run.metrics["test"]["auroc"]["value"]}


def install(name: str, run: wardlight.Run) -> None:
    shutil.rmtree(WEIGHTS / name, ignore_errors=True)
    shutil.copytree(run.folder / "model", WEIGHTS / name)
    command = f"python -m benchmarks weights --only {name} --data FOLDER"
    card = model_card(wardlight.load(run).model, run.metrics, command)
    (WEIGHTS / name / "README.md").write_text(card, "utf-8")
