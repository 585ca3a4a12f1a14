"""Do explanations find a few real seizure seconds, spliced into seizure-free Bonn segments?

The negatives get seizure-free seconds in the same way, so a seam tells nothing. All the files that
draw on segments of one number are one "patient", so no segment is on both sides of the split.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import edfio
import numpy as np

import wardlight
from benchmarks.race import Row
from datamodules.eeg import bonn
from datamodules.io.folders import Folder

RATE, SECONDS = 174, 23
"""EDF needs whole samples in each second, so the segments play 0.2% fast."""
MODELS = {"cnn": "lrp", "protopnet": "prototypes", "classifier_explainer": "mask"}


def write(data: Path, folder: Path) -> None:
    rng = np.random.default_rng(0)
    segments = {
        each.name.upper(): each.signals["EEG"].read(0, RATE * SECONDS)
        for each in bonn.read_segments(bonn.segments_among(Folder.at(data / "bonn-eeg").files))
    }
    for number in range(1, 101):
        hosts = rng.permutation(list("ZONF"))
        for host, donor in zip(hosts, ["S", "S", *hosts[:2]], strict=True):
            values, size = segments[f"{host}{number:03d}"].copy(), int(rng.uniform(2, 4) * RATE)
            at, start = rng.integers(len(values) - size, size=2)
            piece = segments[f"{donor}{number:03d}"][start : start + size]
            values[at : at + size] = piece - piece.mean() + values.mean()
            marks = [edfio.EdfAnnotation(at / RATE, size / RATE, "seizure")] * int(donor == "S")
            signal = edfio.EdfSignal(
                values.astype(float), RATE, label="Cz", physical_dimension="uV"
            )
            edfio.Edf([signal], annotations=marks).write(folder / f"p{number:03d}_{host}.edf")


def pointing(data: Path) -> Iterator[Row]:
    """Every test case is explained."""
    with tempfile.TemporaryDirectory() as folder:
        write(data, Path(folder))
        spliced = {"path": folder, "window": SECONDS, "rate": RATE, "test_share": 0.3}
        for name, settings in {"spliced Bonn": spliced, "simulator": {}}.items():
            for model, method in MODELS.items():
                run = wardlight.train(
                    "experiment=eeg",
                    "explainer.cases=1000",
                    "explainer.latent_cases=0",
                    "wandb.mode=disabled",
                    model=model,
                    explain=[method],
                    data=settings,
                    run_dir=tempfile.mkdtemp(dir=folder),
                )
                marks, scores = run.metrics["checks"][method]["marks"], run.metrics["test"]
                found = {key: marks[key]["value"] for key in ("pointing", "inside", "overlap")}
                about = {"name": name, "model": model, "accuracy": scores["accuracy"]["value"]}
                yield (
                    about | found | {"chance": marks["pointing"]["chance"], "cases": marks["cases"]}
                )
