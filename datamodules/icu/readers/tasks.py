"""`data.task`: the user's own prediction times and labels."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.core.source import existing
from datamodules.core.task import HALVES, HourlyTask
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers import yaib
from datamodules.icu.readers.own_stays import read_label
from datamodules.icu.readers.own_times import in_hours
from datamodules.icu.records import Records
from datamodules.io.files import read_table
from datamodules.io.folders import Folder
from datamodules.io.tables import Dialect, Table

STAY = ("stay", "stay_id", "icustay_id", "id")
PATIENT = ("patient", "patient_id", "subject_id")
TIME = ("prediction_time", "time")
LABEL = ("label", "boolean_value", "float_value", "integer_value", "categorical_value")
"""After the first, these are the columns of MEDS's label schema, of which one is filled."""
SECOND = 1 / 3600


@dataclass(frozen=True)
class TaskFile:
    task: HourlyTask
    rows: pd.DataFrame
    """`stay` or `patient`; `time` in hours, `date` in seconds, or neither; `value`; `follow_up`."""
    notes: list[str]
    exclusions: dict[str, int]

    @property
    def is_timed(self) -> bool:
        return "time" in self.rows or "date" in self.rows

    def of(self, records: Records) -> np.ndarray:
        """[label, (stay, hour's end, value, follow-up)] for these stays.

        A time counts as the last full hour by then, so that nothing later is seen.
        """
        rows, start = self.rows, records.times("start")
        if "date" in rows and "start" not in records.stays:
            raise InputError("data.task has dates, and the stays have none. Give admission_time.")
        if "stay" in rows:
            stay = pd.Index(records.stays["id"].astype(str)).get_indexer(rows["stay"].astype(str))
        else:
            stay = _latest_admitted(rows, records)
        rows, stay = rows[stay >= 0], stay[stay >= 0]
        time = rows["time"].to_numpy() + records.admitted[stay] if "time" in rows else 0.0 * stay
        if "date" in rows:
            time = (rows["date"].to_numpy() - start[stay]) / 3600
        now = np.floor(time + SECOND / 2)
        found = np.column_stack([stay, now, rows["value"], rows["follow_up"] + time - now])
        # Of several in one hour, the earliest is nearest to what the model has seen.
        found = found[np.argsort(time, kind="stable")]
        return found[~pd.DataFrame(found[:, :2]).duplicated().to_numpy()]

    def unused(self, used: int) -> dict[str, int]:
        cause = "labels of no stay or hour in the study, or that share their hour with an earlier"
        return self.exclusions | {cause: len(self.rows) - used}


def find_files(path: str | Path) -> list[Path]:
    """One table, a YAIB folder's labels, or a folder of shards as ACES writes them."""
    path = existing(path)
    if not (found := yaib.labels_in(path)) and path.is_dir():
        if not (shards := [f for f in Folder.at(path).files if f.suffix == ".parquet"]):
            raise InputError(f"data.task: {path} holds no Parquet file. Give the file of labels.")
        return shards
    return [found or path]


def read_task(
    files: list[Path],
    mapping: Mapping,
    dialect: Dialect,
    target: str | None = None,
    target_time: str | None = None,
    target_type: str | None = None,
) -> TaskFile:
    is_yaib = yaib.labels_in(files[0]) is not None
    # A shard may have no rows at all.
    source = files[0] if len(files) == 1 else pd.concat(map(pd.read_parquet, files))
    table = replace(read_table(source, dialect), name=str(files[0].parent if files[1:] else source))
    rows, column = _places(table, mapping, is_yaib), target or _label_column(table)
    if target_type == "survival" and not target_time:
        raise InputError("data.target_type=survival needs the follow-up time in data.target_time.")
    kind = "survival" if target_time else target_type
    if kind is None and fold_name(column) == "float_value":
        kind = "number"
    rows["value"], is_number = read_label(table, column, kind)
    rows["follow_up"] = in_hours(table, target_time, mapping) if target_time else 0.0

    name, unit = table.written[fold_name(column)], table.unit(column)
    if is_yaib:
        name, unit = yaib.TASKS.get(files[0].resolve().parent.parent.name, (name, unit))
    elif fold_name(column) in LABEL:
        name = "label"
    task = HourlyTask(name, ("0", "1"))
    if is_yaib and "time" not in rows:
        task = replace(task, at=yaib.hours(files[0].parent))
    if target_time:
        task = replace(task, target_type="survival", unit="h")
        if (bad := rows["follow_up"].to_numpy() <= 0).any():
            raise table.error(target_time, bad, "is no length of follow-up. Correct it.")
    elif is_number:
        task = replace(task, classes=HALVES, target_type="number", unit=unit)

    keys = [key for key in rows if key not in ("value", "follow_up")]
    empty, repeated = rows.isna().any(axis=1), rows.duplicated()
    if (bad := rows[~empty & ~repeated].duplicated(keys)).any():
        bad = bad.reindex(rows.index, fill_value=False).to_numpy()
        raise table.error(column, bad, "contradicts an earlier row. Keep one, or give each a time.")
    exclusions = {"labels that are empty or repeated": int((empty | repeated).sum())}
    rows = rows[~empty & ~repeated].sort_values(keys)
    notes = yaib.past_the_onset(rows) if "time" in rows and "stay" in rows and not is_number else []
    return TaskFile(task, rows, notes, table.left_out | exclusions)


def _places(table: Table, mapping: Mapping, is_yaib: bool) -> pd.DataFrame:
    def first(role: str, names: tuple[str, ...]) -> str | None:
        return next((n for n in (*names, mapping.columns.get(role, "")) if n and n in table), None)

    stay, patient, time = first("stay", STAY), first("patient", PATIENT), first("time", TIME)
    dated = time is not None and table.is_date(time)
    if stay:
        rows = pd.DataFrame({"stay": table.ids(stay)})
    elif patient and dated:
        rows = pd.DataFrame({"patient": table.ids(patient)})
    else:
        raise InputError(
            f"{table.name} needs a column 'stay', or else 'patient' with dates in 'time'. Its "
            f"columns are: {', '.join(list(table.written.values())[:25])}."
        )
    if time is not None:
        # YAIB's label belongs to the row of the hour that starts at its time.
        when = table.times(time) if dated else in_hours(table, time, mapping) + is_yaib
        if np.isnan(when).any():
            raise table.error(time, np.isnan(when), "is no time. Fill it in.")
        rows["date" if dated else "time"] = when
    return rows


def _label_column(table: Table) -> str:
    filled = [name for name in LABEL if name in table and table.require(name).notna().any()]
    if len(filled) != 1:
        raise InputError(
            f"{table.name} needs one column of labels. Call it 'label', or name it in data.target."
        )
    return filled[0]


def _latest_admitted(rows: pd.DataFrame, records: Records) -> np.ndarray:
    """[row] its patient's last stay to begin before its date, or -1."""
    stays = pd.DataFrame(
        {"patient": records.stays["patient"].astype(str).array, "date": records.times("start")}
    )
    asked = rows[["patient", "date"]].astype({"patient": str}).reset_index(drop=True)
    asked = asked.sort_values("date")
    found = pd.merge_asof(asked, stays.reset_index().sort_values("date"), on="date", by="patient")
    return found["index"].set_axis(asked.index).sort_index().fillna(-1).to_numpy(np.int64)
