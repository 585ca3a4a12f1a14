"""A file of events -> its events in order, and one row for each case."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.ids import named_like_id
from datamodules.core.leaks import named_late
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
LIFECYCLE = ("lifecycle:transition", "lifecycle", "lifecycle_transition")
UNFINISHED = ("schedule", "assign", "reassign", "start", "suspend", "resume")
"""The steps that the XES standard puts before an activity's `complete`."""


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
    unused: dict[str, int] = field(default_factory=dict)
    """The number of events that were left out, by their cause."""

    @property
    def position(self) -> np.ndarray:
        return np.arange(len(self.case_of)) - self.case_of.searchsorted(self.case_of)

    def keeping(self, events: np.ndarray, reason: str, which: str = "") -> Log:
        """Only these events, and the cases that still have one.

        Lost cases are counted under `reason`, and lost events as being of those, or under `which`.
        """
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
            self.unused | ({} if events.all() else {which or f"of {reason}": int((~events).sum())}),
        )

    def completed(self) -> Log:
        """An activity that starts and completes is one event, at the time when it completes."""
        column = next((name for name in LIFECYCLE if name in self.events), None)
        if column is None:
            return self
        step = pd.Series(self.events.categories(column).map(fold_name, "ignore")).astype("str")
        keys = [self.case_of, self.events.categories("activity").codes]
        completions = (step == "complete").groupby(keys).transform("sum")
        is_early = step.isin(UNFINISHED) & (step.groupby([*keys, step]).cumcount() < completions)
        log = self.keeping(~is_early.to_numpy(), "", "that begin an activity which completes")
        if log.days is None:
            return log
        return replace(log, days=log.days - log.days[log.case_of.searchsorted(log.case_of)])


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
    empty, is_xes = 0, False
    if isinstance(data, Path) and data.name.lower().removesuffix(".gz").endswith((".xes", ".xml")):
        (table, empty), is_xes = read_xes(data, dialect), True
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
            attributes[own] = frame[name] if is_xes else _once(table, name, order, case_of)
            written[own] = CASE_PREFIX.sub("", written[name])
        else:
            columns[name] = frame[name]
    for name in [n for n in columns if n not in ("activity", "resource", *LIFECYCLE, *attributes)]:
        if name in of_cases or (name not in of_events and _is_of_case(table, name, order, case_of)):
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
        table.left_out | ({"traces with no event": empty} if empty else {}),
        [] if found["time"] else ["The log has no times, so events are in the file's order."],
    )


def _is_of_case(table: Table, name: str, order: np.ndarray, case_of: np.ndarray) -> bool:
    """A plain table does not mark its case attributes, but they never change within a case.

    Blank cells are no change. A column that is mostly blank belongs to the events that have it,
    unless it is named like an id or a length of stay, which must not escape the checks on cases.
    """
    lengths, codes = np.bincount(case_of), table.categories(name).codes[order]
    cases, codes = case_of[codes >= 0], codes[codes >= 0]
    repeat = np.diff(cases) == 0
    changing = len(np.unique(cases[1:][repeat & (np.diff(codes) != 0)]))
    if lengths.max() == 1:
        return False
    if named_like_id(table.written[name]) or named_late(table.written[name]):
        return changing <= len(np.unique(cases[1:][repeat])) / 20
    return not changing and bool(2 * repeat.sum() >= (lengths[np.unique(cases)] - 1).sum())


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
