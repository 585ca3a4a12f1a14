"""What the user names -> sides that have the same rows, in the same order."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.core.task import Task
from datamodules.icu.sofa import organ_limits
from wardlight.comparison import existing
from wardlight.comparison.runs import FinishedRun, check_alike
from wardlight.scoring.scores import OF_RANKS
from zoo.core.model import outcome_of

type Given = str | os.PathLike[str] | pd.Series

EVERYTHING, OF_PROBABILITIES = "", OF_RANKS + "|brier|calibration"
STARTED = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_")
"""How the name of a run folder begins by default."""


@dataclass
class Side:
    """A run, several that differ only in seed, or an existing score."""

    name: str
    tables: list[pd.DataFrame]
    """A prediction table for each run."""
    runs: list[FinishedRun] = field(default_factory=list)
    scores: str = EVERYTHING
    """Matches the scores that mean something for it."""

    @property
    def only_ranks(self) -> bool:
        return self.scores == OF_RANKS

    @property
    def model(self) -> str:
        return str(self.runs[0].model) if self.runs else "existing score"


@dataclass
class Lineup:
    sides: list[Side]
    task: Task
    cases: pd.DataFrame
    """As in `cases.py`. It has no `patient` if that is unknown."""
    notes: list[str]


def gather(given: Sequence[tuple[str | None, Given]], settings: Mapping[str, Any]) -> Lineup:
    """`given` pairs each side with its name, if it has one. `settings` are for files of scores."""
    given = [_named(*each) for each in given]
    runs = {
        place: FinishedRun(Path(own).expanduser())
        for place, (_, own) in enumerate(given)
        if not isinstance(own, pd.Series) and Path(own).expanduser().is_dir()
    }
    if len(given) < 2 or not runs:
        lacking = [f"'{own}' is no run folder. " for _, own in given if isinstance(own, str)]
        raise InputError(
            "".join(lacking[: not runs])
            + "A comparison needs a run folder, and another one or an existing score."
        )
    first, *others = runs.values()
    notes = [note for other in others for note in check_alike(first, other)]
    if first.metrics["cohort"]["simulated"]:
        notes.append("The patients are simulated: these scores only show that the tool works.")
    # Any one run that knows the patients knows them for all.
    known = next((run for run in runs.values() if run.cases is not None), first)
    lineup = Lineup([], replace(first.task, estimates=""), _cases(known, notes), notes)
    rows = first.task.scored_rows(first.predictions).reset_index(drop=True)
    names = _folder_names([run.folder for run in runs.values()])
    for place, (name, own) in enumerate(given):
        if place in runs:
            _add_run(lineup, runs[place], name, names[runs[place].folder])
        else:
            column, values = _read_score(own, known, rows, settings, notes)
            _add_score(lineup, name or column, values, rows)
    _number_namesakes(lineup.sides)
    _keep_shared_rows(lineup, len(rows))
    _keep_shared_times(lineup)
    return lineup


def _named(name: str | None, given: Given) -> tuple[str | None, Given]:
    """`NAME=RUN`, unless a folder is really called so."""
    if name is None and isinstance(given, str) and "=" in given:
        name, _, rest = given.partition("=")
        if not any(Path(own).exists() for own in (given, given.rpartition(":")[0] or given)):
            return name, rest
        return None, given
    return name, given


def _folder_names(folders: list[Path]) -> dict[Path, str]:
    """The shortest ends of their paths that tell them apart."""
    parts = {folder: folder.resolve().parts for folder in folders}
    names = {folder: STARTED.sub("", own[-1]) for folder, own in parts.items()}
    depth = 0
    while len(set(names.values())) < len(set(parts.values())):
        depth += 1
        names = {folder: "/".join(own[-depth:]) for folder, own in parts.items()}
    return names


def _cases(run: FinishedRun, notes: list[str]) -> pd.DataFrame:
    if run.cases is not None:
        return run.cases
    ids, counts = run.predictions["id"].unique(), run.metrics["cohort"]
    notes.append("These runs kept no subgroups, and their data is not at hand, so none are shown.")
    if counts["test_patients"] == len(ids):
        return pd.DataFrame({"patient": ids}, ids)
    notes.append(
        "There are no intervals, since some test cases share a patient and only the data says "
        "which. Put it back at its path, or train one of the runs again."
    )
    return pd.DataFrame(index=ids)


def _add_run(lineup: Lineup, run: FinishedRun, name: str | None, folder: str) -> None:
    for side in lineup.sides:
        is_repeat = side.runs and side.runs[0].experiment == run.experiment
        if is_repeat and name in (None, side.name) and all(o.seed != run.seed for o in side.runs):
            side.runs.append(run)
            side.tables.append(run.predictions)
            return
    side = Side(name or folder, [run.predictions], [run])
    lineup.sides.append(side)
    if run.task.estimates:
        side.scores = OF_RANKS
        lineup.notes.append(f"{side.name} estimates {run.task.estimates}, so it only ranks.")
    if run.metrics.get("pretrained", {}).get("may_have_seen"):
        lineup.notes.append(f"The weights behind {side.name} may have seen some test patients.")


def _read_score(
    given: Given,
    run: FinishedRun,
    rows: pd.DataFrame,
    settings: Mapping[str, Any],
    notes: list[str],
) -> tuple[str, np.ndarray]:
    if isinstance(given, pd.Series):
        frame = given.rename("score").rename_axis(["id", "hour"][: given.index.nlevels])
        own = {**settings, "data.id": "id"}
        return str(given.name or "score"), existing.from_file(
            frame.reset_index(), "score", rows, own
        )
    file, _, column = os.fspath(given).rpartition(":")
    if file:
        return column, existing.from_file(Path(file), column, rows, settings)
    if not isinstance(given, str) or os.sep in column or Path(column).is_file():
        raise InputError(f"{given} is no run folder. For a score in a file, write FILE:COLUMN.")
    if fold_name(column) == existing.SOFA:
        notes += [f"SOFA. {limit}" for limit in organ_limits(run.task)]
    return column, existing.from_run(column, run, rows)


def _add_score(lineup: Lineup, name: str, values: np.ndarray, rows: pd.DataFrame) -> None:
    """An existing score becomes a prediction table, so that it is scored like a model."""
    task, outcome, given = lineup.task, outcome_of(lineup.task), ~np.isnan(values)
    if outcome.width > 1:
        raise InputError(f"One number such as {name} cannot rank {outcome.width} classes.")
    rows, values = rows[given], values[given]
    if len(distinct := np.unique(values)) < 2:
        raise InputError(f"{name} is missing or the same for all test cases, so it ranks nobody.")
    is_probability = len(distinct) > 2 and distinct[0] >= 0 and distinct[-1] <= 1
    is_probability &= task.target_type == "classes"

    def as_table(values: np.ndarray) -> pd.DataFrame:
        # Ranks between 0 and 1 have the same order, and can stand where probabilities do.
        own = values if is_probability else pd.Series(values).rank(pct=True).to_numpy()
        if task.target_type == "classes":
            return rows.assign(**{f"p_{task.classes[0]}": 1 - own, f"p_{task.classes[1]}": own})
        estimates = rows.filter(regex="^(prediction$|risk$|p_by_)")
        return rows.assign(**dict.fromkeys(estimates, own))

    table = as_table(values)
    if task.target_type == "number":
        is_reversed = table["prediction"].corr(table["label"].rank()) < 0
    else:
        is_reversed = outcome.scores(table)[outcome.headline] < 0.5
    if is_reversed:
        table = as_table(1 - values)
        lineup.notes.append(f"{name} falls as {task.outcome} rises, so it is read in reverse.")
    if not given.all():
        lineup.notes.append(f"{name} is missing for {(~given).sum():,} of the predictions.")
    lineup.sides.append(Side(name, [table], [], OF_PROBABILITIES if is_probability else OF_RANKS))


def _number_namesakes(sides: list[Side]) -> None:
    seen = Counter[str]()
    for side in sides:
        seen[name := side.name] += 1
        side.name += f" ({seen[name]})" * (seen[name] > 1)


def _keep_shared_rows(lineup: Lineup, count: int) -> None:
    """Where an existing score is missing, no side is scored."""
    shared = pd.RangeIndex(count)
    for side in lineup.sides:
        if not side.runs:
            shared = shared.intersection(side.tables[0].index)
    if shared.empty:
        raise InputError("No test case has all of these scores. Compare them one at a time.")
    kinds = {type(run.task) for side in lineup.sides for run in side.runs}
    if len(shared) == count and len(kinds) == 1:
        return
    for side in lineup.sides:
        for place, run in enumerate(side.runs):
            side.tables[place] = run.task.scored_rows(run.predictions).reset_index(drop=True)
        side.tables = [table.loc[shared] for table in side.tables]
    if len(shared) < count:
        lineup.notes.append(
            f"Every side is scored on the {len(shared):,} of {count:,} predictions that all have, "
            "so a run's scores differ from those in its own report."
        )
    # Alarms are counted over whole stays, which these rows no longer are.
    lineup.task = lineup.task.of_kind(Task)


def _keep_shared_times(lineup: Lineup) -> None:
    """Survival models are scored at the same times. Their ranking holds at any time."""
    tables = [table for side in lineup.sides for table in side.tables]
    times = [table.filter(like="p_by_").columns for table in tables]
    if all(own.equals(times[0]) for own in times):
        return
    shared = [name for name in times[0] if all(name in own for own in times)] or list(times[0])
    for side in lineup.sides:
        for place, table in enumerate(side.tables):
            rest = table.drop(columns=table.filter(like="p_by_").columns)
            if set(shared) <= set(table):
                side.tables[place] = rest.join(table[shared])
            else:
                side.tables[place] = rest.assign(**dict.fromkeys(shared, table["risk"].rank()))
                side.scores = OF_RANKS
    lineup.notes.append(
        "The runs report risks by different times. All are scored at the same ones, and a run "
        "that has no risks for those is scored only on its ranking."
    )
