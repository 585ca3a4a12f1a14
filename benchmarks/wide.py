"""Every experiment through every command, on simulated files of a small and a large size.

Each command is a whole process, timed with its peak memory. Training takes two epochs. `api` is
`predict` on a model that is already loaded.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import edfio
import numpy as np
import pandas as pd

from benchmarks.race import Row, in_turns
from datamodules.eeg import simulator as eeg
from datamodules.events import simulator as events
from datamodules.icu import simulator as icu
from datamodules.images import simulator as images
from datamodules.table import simulator as table
from wardlight import load

MEASURED = """
import sys
from wardlight.cli import main
status = main(sys.argv[1:])
# getrusage would report the peak of the process that started this one.
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
sys.exit(status)
"""


def _icu(cases: int, folder: Path) -> tuple[Path, str]:
    """Copies of up to 10,000 stays, under new ids."""
    parts = dict(zip(("measurements", "stays"), icu.simulate(min(cases, 10_000)), strict=False))
    for name, own in parts.items():
        ids = [own["stay"].astype(str) + f"-{copy}" for copy in range(-(-cases // 10_000))]
        pd.concat([own.assign(stay=each) for each in ids]).to_parquet(folder / f"{name}.parquet")
    return folder, ""


def _event_log(cases: int, folder: Path) -> tuple[Path, str]:
    """In the large log, the first 50,000 events are one case."""
    log = events.simulate(cases)
    if len(log) > 100_000:
        for column in log.filter(like="case:"):
            log.loc[
                log["case:concept:name"].isin(log["case:concept:name"].iloc[:50_000]), column
            ] = log[column].iloc[0]
    log.to_csv(folder / "log.csv", index=False)
    return folder / "log.csv", "data.target=complication"


def _table(cases: int, folder: Path) -> tuple[Path, str]:
    table.simulate(cases).to_csv(folder / "table.csv", index=False)
    return folder / "table.csv", "data.target=died"


def _eeg(cases: int, folder: Path) -> tuple[Path, str]:
    for each in eeg.simulate(4 * cases):
        signals = [
            edfio.EdfSignal(own.read(0, own.samples), own.rate, label=name, physical_dimension="uV")
            for name, own in each.signals.items()
        ]
        marks = [edfio.EdfAnnotation(m.onset, m.end - m.onset, "seizure") for m in each.marks]
        edfio.Edf(signals, annotations=marks).write(folder / f"{each.name}.edf")
    return folder, ""


def _images(cases: int, folder: Path) -> tuple[Path, str]:
    pixels, masks = images.simulate(cases)
    np.savez(folder / "set.npz", train_images=pixels, train_labels=masks.any((1, 2)).astype(int))
    return folder / "set.npz", ""


WRITERS: dict[str, tuple[Callable[[int, Path], tuple[Path, str]], tuple[int, ...]]] = {
    "icu": (_icu, (200, 20_000)),
    "event_log": (_event_log, (200, 10_000)),
    "table": (_table, (300, 100_000, 1_000_000)),
    "eeg": (_eeg, (200, 10_000)),
    "images": (_images, (200, 10_000)),
    "icu-200000": (_icu, (200_000,)),
}


def measured(*arguments: str | Path, cache: str) -> tuple[float, float]:
    """Seconds and peak gigabytes of a `wardlight` command."""
    start, environment = time.perf_counter(), os.environ | {"WARDLIGHT_CACHE": cache}
    printed = subprocess.check_output([sys.executable, "-c", MEASURED, *arguments], env=environment)
    return round(time.perf_counter() - start, 1), round(int(printed.split()[-1]) / 1e6, 2)


def waiting(data: Path) -> Iterator[Row]:
    """What a user waits for beside the work: starting up, and a run's explanations and report."""

    def python(*arguments: str) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            given = [each.replace("SCRATCH", scratch) for each in arguments]
            subprocess.run([sys.executable, *given], check=True, capture_output=True)

    with tempfile.NamedTemporaryFile(suffix=".csv") as stay:
        icu.simulate(1).measurements.to_csv(stay.name, index=False)
        predict = "predict", "physionet2012-lstm", stay.name, "--out=SCRATCH/risks.csv"
        starts = {
            "import torch": ("-c", "import torch"),
            "--help": ("train.py", "--help"),
            "one patient": ("-m", "wardlight", *predict),
        }
        seconds, _ = in_turns(*(partial(python, *own) for own in starts.values()), rounds=5)
    yield {"name": "starting"} | dict(zip(starts, seconds, strict=True))
    for name, folder in {
        "physionet2012": "physionet2012",
        "heart_failure": "heart-failure",
    }.items():
        run = partial(
            python,
            "train.py",
            f"experiment={name}",
            f"data.path={data / folder}",
            "run_dir=SCRATCH",
        )
        run("test=false", "trainer.max_epochs=1")
        (whole, bare), _ = in_turns(run, partial(run, "test=false"), rounds=1)
        yield {"name": name, "whole_s": whole, "training_s": bare, "added": whole / bare - 1}


def commands(name: str) -> Iterator[Row]:
    write, sizes = WRITERS[name]
    for cases in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "data")).mkdir()
            (path, own), run = write(cases, folder), f"{scratch}/run"
            settings = f"experiment={name.partition('-')[0]} trainer.max_epochs=2 {own}".split()
            steps: dict[str, list[str | Path]] = {
                "train": [*settings, f"data.path={path}", f"run_dir={run}"],
                "predict": [run, path, "--out", f"{scratch}/out.parquet"],
                "explain": [run, path, "--out", f"{scratch}/why"],
            }
            if name == "event_log":
                steps["explain first"] = [run, path, "--case=sim0-00000", f"--out={scratch}/one"]
            found: Row = {
                step: measured(step.split()[0], *rest, cache=f"{scratch}/cache")
                for step, rest in steps.items()
            }
            (found["api"],), _ = in_turns(partial(load(run).predict, path), rounds=1)
        yield {"name": f"{name}, {cases} cases"} | found
