"""Every ICU model on PhysioNet 2012, and every sequence model on BPIC 2011, on one fixed split.

Each model has its default settings. Its run is kept in a folder, and is not trained again.
"""

import json
import subprocess
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import wardlight
from benchmarks.pyhealth_peer import MODELS as PEER_MODELS
from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError, suggest
from datamodules.io.storage import write_json, write_text
from datamodules.module import CohortDataModule
from wardlight.config.compose import configure, dump, options
from wardlight.config.settings import Settings
from wardlight.run import sources, workflow
from wardlight.run.folder import Run
from wardlight.run.folds import Fold
from zoo.saving import architecture

ROOT = Path(__file__).parent.parent
PEERS = ROOT / ".venv-peers"
TIMING = "seconds.json"
TRAINED_BY = ("model", "encoder", "optimizer", "seed", "folds", "test")


class Board(NamedTuple):
    title: str
    kind: str
    metric: str
    heading: str


BOARDS = {
    "physionet2012": Board("PhysioNet 2012", "icu", "auroc", "AUROC"),
    "bpic2011": Board("BPIC 2011", "event_log", "accuracy", "accuracy"),
}


def leaderboard(data: Path, folder: Path, only: Collection[str] = ()) -> str:
    """In Markdown. `only` names data sets, models, or both."""
    known = [*BOARDS, *options("model")]
    for name in set(only) - set(known):
        raise InputError(f"There is no data set or model '{name}'. {suggest(name, known)}")
    models = [name for name in options("model") if name in only] or list(options("model"))
    sections = list[str]()
    with redirect_stdout(sys.stderr):
        for name in [name for name in BOARDS if name in only] or BOARDS:
            if own := [m for m in models if BOARDS[name].kind in architecture(m).kinds]:
                sections += _sections(name, own, data.absolute() / name, folder.absolute() / name)
    return "\n\n".join(sections)


def _sections(experiment: str, models: list[str], data: Path, folder: Path) -> Iterator[str]:
    board, quiet = BOARDS[experiment], {"wandb.mode": "disabled", "explain": "none"}
    given = {"experiment": experiment, "data.path": data, "trainer.enable_progress_bar": False}
    settings = {name: configure(given | quiet | {"model": name}) for name in models}
    # Reading first also keeps the parsing of the files out of the first model's time.
    (cohort,) = sources.cohorts(settings[models[0]].data)
    refused = {name: why for name, own in settings.items() if (why := _refusal(own, folder / name))}
    runs = {
        name: finished(settings[name], Run(folder / name)) for name in models if name not in refused
    }
    if len(runs) < 2:
        raise InputError(f"A table of {experiment} needs two models that suit it. Add to --only.")
    ranked = sorted(runs, key=lambda name: -runs[name].metrics["test"][board.metric]["value"])
    sides = {name: runs[name] for name in ranked}
    scores = _compared(sides, board.metric)
    tested = runs[ranked[0]].metrics["cohort"]["test_cases"]
    yield f"### {board.title}: {tested:,} test {cohort.layout.task.cases}"
    yield _table(
        ["model", board.heading, "difference from the best", "training, CPU seconds"],
        *([f"`{name}`", *scores[name], _seconds(run)] for name, run in sides.items()),
    )
    yield from (f"`{name}` is left out: {why}" for name, why in refused.items())
    if experiment == "physionet2012" and (shared := [m for m in runs if m in PEER_MODELS]):
        rows = []
        for name in shared:
            peer = _pyhealth(name, cohort, data, folder)
            pair = {"ours": runs[name], "theirs": pd.Series(peer["risks"])}
            seconds = f"{peer['best']['seconds']:.0f}"
            rows.append([f"`{name}`", *_compared(pair, board.metric)["theirs"], seconds])
        header = ["PyHealth's version of", "AUROC", "difference from ours", "training, CPU seconds"]
        yield _table(header, *rows)
        yield "PyHealth has no GRU-D."


def _refusal(settings: Settings, folder: Path) -> str | None:
    """Why a model does not take this outcome, as Cox's takes only survival times."""
    try:
        if not folder.exists():
            Fold(settings, sources.cohorts(settings.data), 0)
    except InputError as error:
        return str(error).partition(":")[0] + "."
    return None


def finished(settings: Settings, run: Run) -> Run:
    """Training is timed apart from testing, which then resumes its run."""
    config = run.folder / "config.yaml"
    if not config.exists():
        start = time.process_time()
        workflow.run(replace(settings, test=False, run_dir=str(run.folder)))
        write_json(run.folder / TIMING, time.process_time() - start)
        write_text(config, dump(settings))
    saved, wanted = (asdict(each) for each in (configure({"config": config}), settings))
    same_epochs = saved["trainer"]["max_epochs"] == wanted["trainer"]["max_epochs"]
    if not (same_epochs and all(saved[key] == wanted[key] for key in TRAINED_BY)):
        raise InputError(f"{run.folder} is unfinished, or has other settings. Delete it.")
    return run if run.report.exists() else wardlight.train(resume=run.folder)


def _pyhealth(name: str, cohort: Cohort, data: Path, folder: Path) -> dict[str, Any]:
    file, split = folder / f"pyhealth-{name}.json", folder / "split.json"
    if not file.exists():
        if not (PEERS / "installed").exists():
            subprocess.run(["make", "peers"], cwd=ROOT, check=True, stdout=sys.stderr)
        cases, parts = CohortDataModule(cohort).cases, ("train", "validation", "test")
        write_json(split, {part: cohort.ids[cases[part]].tolist() for part in parts})
        command: list[Any] = [PEERS / "bin/python", "-m", "benchmarks.pyhealth_peer"]
        subprocess.run([*command, data, split, name, file], cwd=ROOT, check=True, stdout=sys.stderr)
    return dict(json.loads(file.read_text()))


def _compared(sides: dict[str, Any], metric: str) -> dict[str, list[str]]:
    """Each side's score, and its paired difference from the first, in words."""
    table = wardlight.compare(sides).table.query("metric == @metric").set_index("run")
    gaps = table[["difference", "difference_low", "difference_high"]].dropna(subset="difference")
    return {
        name: [
            _interval(table.loc[name, ["value", "low", "high"]]),
            _interval(gaps.loc[name], "+") if name in gaps.index else "",
        ]
        for name in sides
    }


def _interval(numbers: Iterable[Any], sign: str = "") -> str:
    value, low, high = (f"{number:{sign}.3f}".replace("-", "−") for number in numbers)
    return value if "nan" in low else f"{value} ({low} to {high})"


def _seconds(run: Run) -> str:
    file = run.folder / TIMING
    return f"{json.loads(file.read_text()):.0f}" if file.exists() else "not timed"


def _table(header: list[str], *rows: list[str]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])
