"""A file of events -> its events in order, and one row for each case."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.events.xes import read_xes
from datamodules.io.files import read_table
from datamodules.io.tables import Dialect, Table

USUAL = {
    "case": ("case:concept:name", "case_id", "caseid", "case"),
    "activity": ("concept:name", "activity", "activity_name"),
    "time": (
        "time:timestamp", "complete_timestamp", "end_timestamp", "timestamp", "start_timestamp",
        "time", "date",
    ),
    "resource": ("org:resource", "resource"),
}  # fmt: skip
CASE_PREFIX = re.compile(r"^(case:|\(case\)[_ ])", re.IGNORECASE)
DAY = 86400


@dataclass
class Log:
    events: Table
    """By case, then by time, with ties in the file's order. It has the column `activity`."""
    cases: Table
    """A row for each case, in the order of `ids`."""
    ids: np.ndarray
    case_of: np.ndarray
    days: np.ndarray | None
    """[event] since the case's first event."""
    exclusions: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def position(self) -> np.ndarray:
        return np.arange(len(self.case_of)) - self.case_of.searchsorted(self.case_of)

    def keeping(self, events: np.ndarray, reason: str) -> Log:
        """Only these events, and the cases that still have one. Lost cases are counted."""
        cases, case_of = np.unique(self.case_of[events], return_inverse=True)
        lost = len(self.ids) - len(cases)
        return Log(
            replace(self.events, frame=self.events.frame[events]),
            replace(self.cases, frame=self.cases.frame.iloc[cases]),
            self.ids[cases],
            case_of,
            None if self.days is None else self.days[events],
            self.exclusions | ({reason: lost} if lost else {}),
            self.notes,
        )


def read_log(
    data: Path | pd.DataFrame,
    names: dict[str, str | None],
    dialect: Dialect,
    of_cases: Collection[str] = (),
    of_events: Collection[str] = (),
) -> Log:
    """`names` gives the columns of `case`, `activity` and `time`, where they are not the usual.

    `of_cases` and `of_events` are columns that are already known to belong to one or the other.
    """
    empty = 0
    if isinstance(data, Path) and data.name.lower().removesuffix(".gz").endswith((".xes", ".xml")):
        table, empty = read_xes(data, dialect)
    else:
        table = read_table(data, dialect)
    found = {role: _find(table, role, names.get(role)) for role in USUAL}
    assert found["case"] and found["activity"]
    ids = table.ids(found["case"])
    table.ids(found["activity"])
    days = np.zeros(len(table)) if found["time"] is None else _days(table, found["time"])
    order = np.lexsort((days, ids.codes))
    case_of, days = ids.codes[order].astype(np.int64), days[order]
    first = case_of.searchsorted(np.arange(len(ids.categories)))

    frame, written = table.frame.iloc[order], dict(table.written)
    columns = {role: frame[name] for role in ("activity", "resource") if (name := found[role])}
    written |= {role: role.title() for role in columns}
    attributes = {}
    for name in (name for name in frame if name not in found.values() and name not in columns):
        own = CASE_PREFIX.sub("", name)
        if own != name:
            attributes[own], written[own] = frame[name], CASE_PREFIX.sub("", written[name])
        else:
            columns[name] = frame[name]
    # A plain table does not mark its case attributes, but they never change within a case.
    for name in [name for name in columns if name not in ("activity", "resource", *attributes)]:
        codes = pd.factorize(columns[name])[0]
        constant = len(first) < len(codes) and (codes == codes[first][case_of]).all()
        if name in of_cases or (constant and name not in of_events):
            attributes[name] = _once(table, name, order, case_of)
            del columns[name]
    cases = pd.DataFrame({n: v.array[first] for n, v in attributes.items()}, frame.index[first])
    return Log(
        replace(
            table,
            frame=pd.DataFrame({n: v.array for n, v in columns.items()}, frame.index),
            written=written,
        ),
        replace(table, frame=cases, written=written),
        ids.categories.to_numpy(str),
        case_of,
        None if found["time"] is None else days - days[first][case_of],
        {"traces with no event": empty} if empty else {},
        [] if found["time"] else ["The log has no times, so events are in the file's order."],
    )


def _once(table: Table, name: str, order: np.ndarray, case_of: np.ndarray) -> pd.Series:
    """[event] its case's one value, which may be written in any or all of the case's rows."""
    codes = pd.Series(table.categories(name).codes[order])
    given = codes.where(codes >= 0)
    clash = (given.notna() & (given != given.groupby(case_of).transform("first"))).to_numpy()
    if clash.any():
        problem = "differs within its case, so it is no case attribute. Correct it."
        raise table.error(name, clash[order.argsort()], problem)
    cells = table.frame[name].iloc[order]
    return cells.iloc[codes.groupby(case_of).idxmax().to_numpy()[case_of]].set_axis(cells.index)


def _find(table: Table, role: str, given: str | None) -> str | None:
    if given is not None:
        table.require(given)
        return fold_name(given)
    found = next((name for name in USUAL[role] if name in table), None)
    if found is None and role in ("case", "activity"):
        raise InputError(
            f"{table.name} has no column for the {role}. Set data.{role} to one of: "
            f"{', '.join(list(table.written.values())[:25])}."
        )
    if found is None and role == "time" and (dated := [n for n in table.frame if table.is_date(n)]):
        raise InputError(f"Which column of {table.name} is the time? Set data.time={dated[0]}.")
    return found


def _days(table: Table, column: str) -> np.ndarray:
    """A column of plain numbers is taken as days, unless they spell dates such as 20240131."""
    is_number = table.is_numeric(column) and not table.is_date(column)
    days = table.numbers(column) if is_number else table.times(column) / DAY
    if is_number and ((days > 19000101) & (days < 22000101)).all():
        days = table.times(column) / DAY
    if np.isnan(days).any():
        raise table.error(column, np.isnan(days), "is no time. Fill it in or delete the event.")
    return days
