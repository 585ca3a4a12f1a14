"""A hospital's own table of stays: what is known at admission, and the outcome."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.leaks import named_late
from datamodules.core.names import fold_name
from datamodules.core.personal import personal
from datamodules.core.target import read_target
from datamodules.icu import unit_checks, units
from datamodules.icu.catalogue import STATIC
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers.own_times import TIMES
from datamodules.io.tables import Table


def read_column(
    stays: Table, name: str, mapping: Mapping, goal: str | None = None
) -> np.ndarray | pd.Categorical:
    """Numbers are put in the catalogue's unit, or else in `goal`."""
    if not (STATIC[name].unit if name in STATIC else stays.is_numeric(name)):
        return stays.categories(name)
    stated = (t.unit for t in mapping.variables.values() if t.name == name and t.unit)
    unit, values = stays.unit(name) or next(stated, None), stays.numbers(name)
    unit_checks.check(name, values, np.arange(len(values)), unit)
    return units.required(name, unit, None if name in STATIC else goal)(values) if unit else values


def at_admission(
    stays: Table, later: Collection[str], asked: Collection[str], mapping: Mapping
) -> pd.DataFrame:
    """Only the columns that are `asked` for are parsed, so a slip in another stops nothing."""
    columns: dict[str, object] = {}
    for name in (name for name in stays.frame if name not in later):
        if name not in asked:
            columns[name] = np.nan
        elif stays.is_date(name):
            columns[name] = pd.to_datetime(stays.times(name), unit="s")
        elif name in ("stay", "patient"):
            columns[name] = stays.ids(name)
        else:
            columns[name] = read_column(stays, name, mapping)
    return pd.DataFrame(columns, range(len(stays)))


def learnt_later(stays: Table, outcomes: Collection[str], keep: Collection[str]) -> tuple[str, ...]:
    kept = set(map(fold_name, keep))
    named = (n for n in stays.frame if named_late(stays.written.get(n, n)) and n not in kept)
    return (*outcomes, *TIMES, "died", "label", *named)


def refuse_personal(
    stays: Table, names: Collection[str], patients: np.ndarray, keep: Collection[str]
) -> None:
    """A model's folder holds each input's categories and quantiles, and is passed on."""
    for name in (name for name in names if name in stays):
        is_coded = name in (*STATIC, *map(fold_name, keep)) or stays.is_numeric(name)
        if personal(stays, name, is_coded, patients):
            raise InputError(
                f"'{stays.written.get(name, name)}' seems to hold names, contact details or "
                "free text, which a run must not store. Leave it out, or add it to data.drop."
            )


def read_label(table: Table, column: str, target_type: str | None) -> tuple[np.ndarray, bool]:
    """[row] with NaN for an empty cell, and whether they are numbers and not yes or no."""
    values = table.numbers(column)
    other = ~np.isin(values, (0, 1)) & ~np.isnan(values)
    if target_type is None and len(np.unique(values[~np.isnan(values)])) > 2:
        target_type = read_target(table, column).task.target_type
    if target_type != "number" and other.any():
        instead = " For a quantity, set data.target_type=number." * (target_type != "survival")
        raise table.error(column, other, f"must be 0 or 1, or yes or no.{instead}")
    return values, target_type == "number"


def add_deaths(stays: Table, described: pd.DataFrame) -> None:
    if "died" in stays:
        died = described["label"] = stays.numbers("died")
        if (bad := ~np.isin(died, (0, 1))).any():
            raise stays.error("died", bad, "must be 0 or 1, or yes or no.")
        if "death_time" in stays and (bad := described["death_time"].isna() == died).any():
            raise stays.error("died", bad, "disagrees with death_time. Correct one of them.")
    elif "death_time" not in stays:
        raise InputError(
            f"{stays.name} has no outcome. Add death_time (empty for survivors) or died (0 or 1), "
            "or set data.outcome, data.target, data.target_time or data.task."
        )
