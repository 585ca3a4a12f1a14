"""Grid search: each setting trains in a process of its own, and only the winner is tested.

With several folds, each fold takes the setting that won on its own validation patients, since one
fold's validation patients are another's test patients.
"""

import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from datamodules.core.errors import InputError
from datamodules.io.storage import write_table, write_text
from wardlight.config.compose import PATHS, configure, dump
from wardlight.run import frames
from wardlight.run.folder import Run, new_run
from wardlight.run.launch import start, wait
from wardlight.run.terminal import say

FOR_ANY_FOLDS = (
    "model.",
    "encoder.",
    "optimizer.",
    "finetune.",
    "trainer.",
    "data.batch_size",
    "data.smote",
    "data.select",
)
FOR_ONE_SPLIT = ("model", "data.positions")


def search(overrides: Mapping[str, Any]) -> Run:
    grid = {
        key: values for key, value in overrides.items() if len(values := _values(key, value)) > 1
    }
    if not grid:
        raise InputError("-m needs a key with several values, such as model.hidden_size=20,40.")
    points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    trials = [configure({**overrides, **point}) for point in points]
    folds = trials[0].folds
    for key in grid:
        if not (key.startswith(FOR_ANY_FOLDS) or (folds == 1 and key in FOR_ONE_SPLIT)):
            raise InputError(
                f"{key} cannot be searched{' with folds' * (key in FOR_ONE_SPLIT)}: the settings "
                "would not be compared on the same patients. Start a run for each value."
            )
    from wardlight.run import workflow

    for settings in trials:
        workflow.rehearse(settings)
    run, rows = new_run(trials[0].run_dir, f"{trials[0].experiment}_search"), []
    for number, (point, settings) in enumerate(zip(points, trials, strict=True)):
        frames.keep(settings.data, run)
        words = " ".join(f"{key}={value}" for key, value in point.items())
        say(f"Setting {number + 1} of {len(points)}: {words}")
        trial, file = Run(run.folder / "search" / str(number)), run.folder / f"search/{number}.yaml"
        write_text(file, dump(replace(settings, test=False)))
        if not wait([start({"config": file, "run_dir": trial.folder} | settings.named_code)]):
            raise InputError(f"Setting {number + 1} failed. Mend it, and search again.")
        for fold in range(folds + (folds > 1)):
            scores = json.loads((trial.fold(fold) / "model/validation.json").read_text())
            rows.append({"fold": fold, "setting": number} | point | scores)

    chosen_by = next(iter(scores))
    table = pd.DataFrame(rows).sort_values(
        ["fold", chosen_by], ascending=[True, False], kind="stable"
    )
    table["winner"] = ~table["fold"].duplicated()
    write_table(run.folder / "search.csv", table)
    say(f"Validation scores, chosen by {chosen_by}:\n{table.round(4).to_string(index=False)}")
    for fold, number in table[table["winner"]][["fold", "setting"]].to_numpy():
        winner = Run(run.folder / "search" / str(number))
        shutil.copytree(winner.fold(fold) / "model", run.fold(fold) / "model")
    shutil.copytree(winner.folder / "checkpoints", run.folder / "checkpoints")
    write_text(run.folder / "config.yaml", dump(trials[number]))
    return workflow.run(configure({"resume": run.folder} | trials[number].named_code))


def _values(key: str, value: Any) -> list[Any]:
    """Text split at the commas outside brackets."""
    if not isinstance(value, str) or key in (*PATHS, "data.decimal") or value[:1] in "'\"":
        return [value]
    return re.split(r",(?![^\[]*\])", value)
