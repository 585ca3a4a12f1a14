"""From raw files: to a prepared cohort, and on to a trained model."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.pandas_loader import load
from benchmarks.race import Row, in_turns, row, scored
from datamodules.core.collate import Collator
from datamodules.core.task import last_step
from datamodules.events.xes import read_xes
from datamodules.icu.source import IcuSource
from datamodules.io.tables import Dialect
from datamodules.module import CohortDataModule
from wardlight import Run
from wardlight import load as load_model
from zoo.outcomes.classes import auroc

HALVES = ("match", "test")


def xes(data: Path) -> Iterator[Row]:
    """The score is the number of events."""
    import pm4py

    (file,) = (data / "bpic2011").glob("*.xes*")
    sides = lambda: len(read_xes(file, Dialect())[0]), lambda: len(pm4py.read_xes(str(file)))
    yield scored("reading BPIC 2011", "pm4py.read_xes", 2, *sides, rounds=1)


def preparing(data: Path) -> Iterator[Row]:
    """With an empty cache. The score is the number of hours; ours also have SOFA targets."""

    def ours() -> int:
        with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, WARDLIGHT_CACHE=cache):
            return len(IcuSource().read(data / "physionet2012").series)

    theirs = lambda: len(load(data / "physionet2012")[0])  # noqa: E731
    yield scored("preparing PhysioNet 2012", "a pandas loader", 3, ours, theirs)


def to_a_model(data: Path) -> Iterator[Row]:
    """Whole processes, on one split. Ours gets the fewest epochs that match the peer's AUROC.

    The peer's best epoch is chosen on the validation stays, which flatters it there. So half of
    the held-out stays serve for the match, and the scores are those of the other half.
    """
    folder = data / "physionet2012"
    cohort = IcuSource().read(folder)
    cases = CohortDataModule(cohort).cases
    cases |= {"match": cases["test"][::2], "test": cases["test"][1::2]}
    split = {part: cohort.ids[cases[part]].tolist() for part in ("train", "validation", *HALVES)}

    def python(*arguments: str | Path, **environment: str) -> str:
        command = [sys.executable, "-m", *arguments]
        return subprocess.check_output(
            command, env=os.environ | environment, stderr=subprocess.DEVNULL, text=True
        )

    def theirs() -> list[float]:
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump(split, file)
            file.flush()
            return [*map(float, python("benchmarks.pyhealth_peer", folder, file.name).split()[-2:])]

    def ours(epochs: int) -> tuple[float, list[float]]:
        """The seconds until the model is saved, and its scores."""
        with tempfile.TemporaryDirectory() as scratch:
            run = Run(Path(scratch, "run"))
            settings = (
                "experiment=physionet2012 model=lstm explain=none test=false wandb.mode=disabled"
            )
            own = (f"data.path={folder}", f"trainer.max_epochs={epochs}", f"run_dir={run.folder}")
            command = "wardlight", "train", *settings.split(), *own
            (seconds,), _ = in_turns(
                partial(python, *command, WARDLIGHT_CACHE=f"{scratch}/cache"), rounds=1
            )
            model = load_model(run.fold(0)).model
        found = []
        for batch in (Collator(cohort, model.schema)[cases[half]] for half in HALVES):
            assert batch.labels is not None
            found.append(
                auroc(last_step(model(batch).probabilities, batch.lengths), batch.labels[:, 0])
            )
        return seconds, found

    (peer_seconds,), (peer,) = in_turns(theirs, rounds=1)
    for epochs in range(1, 13):
        seconds, own = ours(epochs)
        if own[0] >= peer[0]:
            break
    scores = {"ours_score": own[1], "peer_score": peer[1], "epochs": epochs}
    yield row(
        "raw PhysioNet 2012 to a trained LSTM", "PyHealth's RNN", 5, seconds, peer_seconds, **scores
    )
