"""A score that clinicians already use, at each scored row of a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datamodules.core.codes import refuse_missing_codes
from datamodules.core.errors import InputError
from datamodules.core.ids import fold_ids, id_column
from datamodules.core.names import fold_name
from datamodules.io.files import read_table
from datamodules.io.tables import Dialect, Table
from wardlight.comparison import cases
from wardlight.comparison.runs import FinishedRun
from wardlight.config.compose import configure
from wardlight.run.sources import from_settings

SOFA = "sofa"


def from_run(name: str, run: FinishedRun, rows: pd.DataFrame) -> np.ndarray:
    """Total SOFA, or a column of the run's data, whether or not it was an input."""
    key, kept = fold_name(name), pd.DataFrame() if run.cases is None else run.cases
    if key == SOFA and SOFA in kept:
        lengths = kept["steps"]
        starts = (lengths.cumsum() - lengths)[rows["id"]].to_numpy()
        return np.concatenate(kept[SOFA].tolist())[starts + rows["hour"]].astype(float)
    if cases.NUMBER + key in kept:
        return kept[cases.NUMBER + key][rows["id"]].to_numpy(float)
    try:
        return _from_data(name, run, rows)
    except InputError as error:
        # A published set has fixed columns, and its reader would blame a setting of ours.
        cause = "" if str(error).startswith("data.static") else f" {error}"
        raise InputError(
            f"'{name}' is no run folder, and no score could be read under that name from the data "
            f"of {run.folder}. For a score in another file, write FILE:COLUMN.{cause}"
        ) from error


def _from_data(name: str, run: FinishedRun, rows: pd.DataFrame) -> np.ndarray:
    """The data is read as the run read it, with this column as one more input."""
    key, config = fold_name(name), dict(run.config)
    is_hourly = run.cases is not None and cases.SERIES + key in run.cases
    if not is_hourly:
        config["data.drop"] = [own for own in config["data.drop"] if fold_name(own) != key]
        config["data.keep"] = [*config["data.keep"], name]
        if config.get("data.static") is not None:
            config["data.static"] = [*config["data.static"], name]
    cohort = cases.read_again(config, rows)
    now = cases.describe(cohort, run.predictions["id"], ())
    if run.cases is not None and cases.differing_inputs(run.cases, now).any():
        raise InputError("The data has changed since the run.")
    if cases.NUMBER + key in now:
        return now[cases.NUMBER + key][rows["id"]].to_numpy(float)
    names = [f.name if f.categories is None else None for f in cohort.layout.series]
    if key not in names or "hour" not in rows:
        raise InputError("It has no such column of numbers.")
    stays = np.repeat(np.arange(len(cohort)), cohort.lengths)
    latest = pd.Series(cohort.series[:, names.index(key)]).groupby(stays).ffill().to_numpy(float)
    return latest[cohort.offsets[pd.Index(cohort.ids).get_indexer(rows["id"])] + rows["hour"]]


def from_file(
    source: Path | pd.DataFrame, column: str, rows: pd.DataFrame, settings: Mapping[str, Any]
) -> np.ndarray:
    """From a table with a row for each id, or for each id and `hour`."""
    data = configure({**settings, "experiment": "table"}).data
    table = read_table(source, from_settings(Dialect, data))
    values, key = table.numbers(column), data.id or _ids_in(table, column, rows["id"])
    refuse_missing_codes(table, fold_name(column), values)
    # Points start at 0, so -1 is a code even with no gap above it.
    if (
        set(values[values < 0]) == {-1}
        and np.nanmax(values) > 1
        and not table.dialect.trusts(column)
    ):
        fix = f"If so, set 'data.missing=[-1]', and if not, 'data.trust=[{column}]'."
        raise table.error(column, values == -1, f"may stand for a missing score. {fix}")
    given = [np.asarray(table.ids(key, may_lack=True))]
    wanted = [rows["id"].to_numpy()]
    if not np.isin(wanted[0], given[0]).all():
        given, wanted = [fold_ids(given[0])], [fold_ids(wanted[0])]
    if "hour" in rows and "hour" in table:
        given, wanted = [*given, table.numbers("hour")], [*wanted, rows["hour"].to_numpy(float)]
    index = pd.MultiIndex.from_arrays(given)
    if (repeated := index.duplicated()).any():
        raise table.error(key, repeated, "is there twice. Give one score for each prediction.")
    return pd.Series(values, index).reindex(pd.MultiIndex.from_arrays(wanted)).to_numpy(float)


def _ids_in(table: Table, score: str, tested: pd.Series) -> str:
    """The column that holds the most test ids. Its name decides only between equals."""
    ids = pd.Series(fold_ids(tested.unique()))
    found = pd.Series(
        {
            name: ids.isin(fold_ids(np.asarray(table.ids(name, may_lack=True)))).mean()
            for name in table.frame
            if name != fold_name(score)
        }
    )
    if not (found > 0.5).any():
        raise InputError(
            f"No column of {table.name} holds most of the test cases' ids, such as "
            f"'{tested.iloc[0]}'. Add one, or name it with data.id."
        )
    best = found.index[found == found.max()]
    if (named := id_column(table, [score])) in best:
        return str(named)
    if len(best) > 1:
        raise InputError(f"The ids in {table.name} may be {' or '.join(best)}. Set data.id.")
    return str(best[0])
