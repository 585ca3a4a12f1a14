"""Layouts in which a column is not one feature, or a row is not one case."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.core.schema import Feature
from datamodules.io.tables import Table

PRESSURE = r"^(\d{2,3})\s*/\s*(\d{1,3})(?:\s*mm\s?Hg)?$"
PRESSURES = ("systolic", "diastolic")
LEVEL_MARK = re.compile(r"[_=.:]+")
NO_LEVEL = "other"
"""The category of a row with 0 in all of its one-hot columns."""
FEWEST_ROWS = 10
"""That would have two 1s if the columns were unrelated, or that show one 1 in every row."""
REDCAP = ("redcap_repeat_instrument", "redcap_repeat_instance", "redcap_event_name")


def as_features(table: Table, settled: Collection[str]) -> tuple[Table, dict[str, str]]:
    """Split blood pressures and fold one-hot columns, but for those that a setting names.

    The second result says what became of each column that is gone.
    """
    free = [name for name in table.frame if name not in settled]
    numeric = dict.fromkeys(name for name in free if table.is_numeric(name))
    audit = {}
    for name in free:
        if name not in numeric and _is_pressure(table, name):
            audit[table.written[name]] = "split into systolic and diastolic"
            table = _split_pressure(table, name)
    for group, members in _one_hot_groups(table, numeric).items():
        audit |= {table.written[name]: f"a category of '{group}'" for name in members}
        table = _fold(table, group, members)
    return table, audit


def as_trained(table: Table, features: Sequence[Feature]) -> Table:
    """New data with the model's columns, where it has them as the training file did."""
    names = {feature.name for feature in features}
    for feature in features:
        if feature.name in table:
            continue
        whole, _, part = feature.name.rpartition("_")
        if part in PRESSURES and whole in table:
            table = _split_pressure(table, whole)
        elif feature.categories is not None:
            members = [n for n in table.frame if n not in names and feature.name in _prefixes(n)]
            if {_level(feature.name, name) for name in members} & set(feature.categories):
                table = _fold(table, feature.name, members, feature.categories)
    return table


def _with_columns(table: Table, old: list[str], new: dict[str, np.ndarray]) -> Table:
    added = pd.DataFrame({fold_name(n): cells for n, cells in new.items()}, table.frame.index)
    return replace(
        table,
        frame=pd.concat([table.frame.drop(columns=old), added], axis=1),
        written=table.written | {fold_name(name): name for name in new},
    )


def _is_pressure(table: Table, name: str) -> bool:
    if any(f"{name}_{part}" in table for part in PRESSURES):
        return False
    column = table.categories(name)
    parts = column.categories.astype("str").str.extract(PRESSURE).astype(float)
    fits = ((parts[0] > parts[1]) & parts[0].between(50, 300)).to_numpy()
    return bool(2 * fits.sum() > len(fits))


def _split_pressure(table: Table, name: str) -> Table:
    """A cell that is no pressure goes to both columns, which then say that it is no number."""
    cells = pd.Series(table.categories(name)).astype("str")
    parts = cells.str.extract(PRESSURE)
    stray = cells.where(~cells.str.fullmatch(r"[\d.]+"), cells + "/")
    halves = {
        f"{table.written[name]} {part}": parts[i].fillna(stray).to_numpy()
        for i, part in enumerate(PRESSURES)
    }
    return _with_columns(table, [name], halves)


def _prefixes(name: str) -> list[str]:
    return [name[: m.start()] for m in LEVEL_MARK.finditer(name) if m.start() and name[m.end() :]]


def _level(group: str, name: str) -> str:
    return LEVEL_MARK.split(name[len(group) :], maxsplit=1)[1]


def _one_hot_groups(table: Table, numeric: Collection[str]) -> dict[str, list[str]]:
    """Columns of 0 and 1 with one prefix, of which no row has two, by more than chance."""
    flags, candidates = {}, defaultdict(list)
    for name in numeric:
        if _prefixes(name) and 1 <= table.frame[name].nunique() <= 2:
            values = table.numbers(name)
            if np.isin(values, (0, 1)).all():
                flags[name] = values
                for prefix in _prefixes(name):
                    candidates[prefix].append(name)
    groups: dict[str, list[str]] = {}
    for prefix in sorted(candidates, key=len):
        members = [name for name in candidates[prefix] if name in flags]
        if len(members) < 2 or prefix in table:
            continue
        ones = np.column_stack([flags[name] for name in members])
        shares, in_row = ones.mean(axis=0), ones.sum(axis=1)
        by_chance = len(table) * (shares.sum() ** 2 - shares @ shares) / 2
        if in_row.max() == 1 and (len(table) if in_row.all() else by_chance) >= FEWEST_ROWS:
            groups[prefix] = members
            flags = {name: values for name, values in flags.items() if name not in members}
    return groups


def _fold(table: Table, group: str, members: list[str], known: Sequence[str] = ()) -> Table:
    ones = np.column_stack([table.numbers(name) for name in members])
    given = np.nan_to_num(ones)
    if (bad := (given.sum(axis=1) > 1) | ~np.isin(given, (0, 1)).all(axis=1)).any():
        raise InputError(
            f"{table.name}, row {table.frame.index[bad.argmax()]}: of {', '.join(members)}, "
            "at most one may be 1, and the others must be 0. Correct them."
        )
    levels = [_level(group, name) for name in members]
    rest = f"not {' or '.join(levels)}" if NO_LEVEL in levels else NO_LEVEL
    cells = np.array([*levels, rest, ""], dtype=object)
    position = np.where(np.isnan(ones).any(axis=1), len(levels) + 1, len(levels))
    position = np.where((ones == 1).any(axis=1), (ones == 1).argmax(axis=1), position)
    lacking = [level for level in known if level not in (*levels, rest)]
    if lacking and (position == len(levels)).any():
        raise InputError(f"{table.name} lacks the model's column '{group}_{lacking[0]}'. Add it.")
    return _with_columns(table, members, {group: cells[position]})


def one_row_each(table: Table, record: str, which: str, target: str | None) -> Table:
    """A row for each record, with each column's `first` or `last` value in the file's order."""
    if which not in ("first", "last"):
        raise InputError(f"data.repeats cannot be '{which}'. Give first or last.")
    records = pd.factorize(table.ids(record))[0]
    if target is not None and target in table:
        outcomes = pd.Series(table.categories(target))
        differs = outcomes.groupby(records).transform("nunique").gt(1) & outcomes.notna()
        if differs.any():
            problem = "is one of several outcomes of its record. Keep one, or drop data.repeats."
            raise table.error(target, differs.to_numpy(), problem)
    frame = table.frame.drop(columns=[name for name in REDCAP if name in table])
    filled = {name: table.categories(name).notna() for name in frame if name != fold_name(record)}
    frame = frame.assign(**{name: frame[name].where(given) for name, given in filled.items()})
    merged = frame.groupby(records).agg(which)
    first_rows = frame.index[np.unique(records, return_index=True)[1]]
    joined = {"rows joined to their record's first": len(frame) - len(merged)}
    left_out = table.left_out | (joined if len(merged) < len(frame) else {})
    return replace(table, frame=merged.set_axis(first_rows), left_out=left_out)


def refuse_repeats(table: Table, record: str | None, has_outcome: np.ndarray | None) -> None:
    """Stop where a record's inputs are in other rows than its outcome, and would be lost."""
    layout = None
    if REDCAP[1] in table and (repeated := table.categories(REDCAP[1]).notna()).any():
        if has_outcome is None or not has_outcome[repeated].any():
            layout = "is a REDCap export with repeating instruments"
    elif record is not None and has_outcome is not None and not has_outcome.all():
        records = table.ids(record, may_lack=True).codes
        beside = ~has_outcome & np.isin(records, records[has_outcome])
        for name in table.frame if beside.any() else ():
            given = table.categories(name).notna()
            if given[beside].any() and not given[has_outcome].any():
                layout = f"has '{table.written[name]}' only in rows without the outcome"
    if layout:
        raise InputError(
            f"{table.name} {layout}, so a record is spread over several rows. Set "
            "data.repeats=first or last, for one case a record with that value of each column."
        )
