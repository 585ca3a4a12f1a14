"""A hospital's own measurements, long or wide, with a table of stays."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from datamodules.core.columns import read_sets
from datamodules.core.errors import InputError, suggest
from datamodules.core.ids import named_like_id, patients_of
from datamodules.core.names import fold_name
from datamodules.icu import units
from datamodules.icu.catalogue import HOURLY, STATIC
from datamodules.icu.mapping import Mapping, Target
from datamodules.icu.readers.own_times import TIMES, hours_since_admission
from datamodules.icu.records import Records
from datamodules.io.tables import Table

KEYS = ("stay", "patient", "time", "admission_time", "died", *TIMES)
ALIASES = {"stay_id": "stay", "patient_id": "patient", "subject_id": "patient", "gender": "sex"}


@dataclass(frozen=True)
class OwnTables:
    """Of the stays' columns, only the catalogue's and those in `static` become inputs.

    Such tables often hold facts known only at discharge, which would give the outcome away.
    """

    mapping: Mapping
    static: Collection[str] = ()
    drop: Collection[str] = ()
    """Variables or static features to leave out, by either of their names."""
    split: str | None = None
    target: str | None = None
    """A 0 or 1 for the whole stay, or `target_time`, in place of death."""
    target_time: str | None = None

    def read(self, measurements: Table, stays: Table | None, labelled: bool) -> Records:
        measurements = self._renamed(measurements, {})
        _require(measurements, "stay", "time")
        stay = measurements.ids("stay")
        if stays is None:
            if labelled:
                raise InputError(
                    "Training needs the outcomes. Set data.stays to the table of stays."
                )
            stays = Table(measurements.name, pd.DataFrame({"stay": stay.categories}))
        stays = self._with_outcome(self._renamed(stays, self.mapping.variables), labelled)
        _require(stays, "stay")
        listed = pd.Index(stays.ids("stay").astype(str))
        if listed.has_duplicates:
            raise stays.error("stay", listed.duplicated(), "is listed twice. Keep one row for it.")
        stays = replace(stays, frame=stays.frame.iloc[listed.argsort()])
        listed = listed.sort_values()
        position = listed.get_indexer(stay.categories)[stay.codes]
        if (position < 0).any():
            raise measurements.error("stay", position < 0, f"is not in {stays.name}. Add it there.")

        described = pd.DataFrame({"id": listed})
        notes = list[str]()
        if labelled:
            described["patient"] = self._patients(measurements, stays, position, listed, notes)
        else:
            described["patient"] = listed
        time = hours_since_admission(self.mapping, measurements, stays, position, described, notes)
        if self.split is not None:
            described["set"] = read_sets(stays, self.split)
        if labelled:
            _check_outcome(stays, described)
        dropped = {fold_name(name) for name in self.drop}
        dropped |= {t.name for key, t in self.mapping.variables.items() if key in dropped}
        kept = measurements.frame.drop(columns=list(dropped - set(KEYS)), errors="ignore")
        rows = self._values(replace(measurements, frame=kept), position, time)
        known = {*rows["variable"].cat.categories, *measurements.frame, *stays.frame}
        if labelled and (
            unknown := set(map(fold_name, self.drop)) - known - set(self.mapping.variables)
        ):
            raise InputError(
                f"data.drop: there is no '{min(unknown)}'. {suggest(min(unknown), known)}"
            )
        rows = rows[~rows["variable"].isin(dropped)] if dropped else rows
        units.check_all(rows)

        wanted = [name for name in STATIC if name in stays] + list(map(fold_name, self.static))
        wanted = [name for name in wanted if name not in dropped]
        outcomes = {fold_name(self.target), fold_name(self.target_time), *KEYS}
        if forbidden := set(wanted) & outcomes:
            raise InputError(
                f"'{min(forbidden)}' is an id or an outcome. Remove it from data.static."
            )
        static = pd.DataFrame({name: self._static(stays, name) for name in wanted}, described.index)
        unused = [n for n in stays.frame if n not in {*wanted, *outcomes, fold_name(self.split)}]
        notes += [f"Not inputs (see data.static): {', '.join(unused)}."] if unused else []
        return Records(rows, described, static, self.target or self.target_time, notes=notes)

    def _patients(
        self,
        measurements: Table,
        stays: Table,
        position: np.ndarray,
        listed: pd.Index,
        notes: list[str],
    ) -> np.ndarray:
        """[stay] from either table."""
        if "patient" in stays:
            return np.asarray(stays.ids("patient"), str)
        named = [n for n in measurements.frame if named_like_id(measurements.written[n])]
        measured, first = np.unique(position, return_index=True)
        of_stays = replace(measurements, frame=measurements.frame[named].iloc[first])
        patients = listed.to_numpy(object, copy=True)
        for table, rows in ((stays, slice(None)), (of_stays, measured)):
            if found := patients_of(table, ("stay", self.split, *self.static)):
                patients[rows] = found[1]
                notes.append(f"Patients are told apart by '{table.written[found[0]]}'.")
                return patients
        notes.append("No column names the patient, so each stay counts as one.")
        return patients

    def _renamed(self, table: Table, variables: dict[str, Target]) -> Table:
        names = {key: target.name for key, target in variables.items() if target.name in STATIC}
        names |= {fold_name(theirs): ours for ours, theirs in self.mapping.columns.items()}
        for alias, name in ALIASES.items():
            if alias in table and name not in table and name not in names.values():
                names.setdefault(alias, name)
        names = {theirs: ours for theirs, ours in names.items() if theirs in table}
        frame = table.frame.drop(
            columns=[n for n in names.values() if n in table and n not in names]
        )
        written = table.written | {ours: table.written.get(n, n) for n, ours in names.items()}
        return replace(table, frame=frame.rename(columns=names), written=written)

    def _with_outcome(self, stays: Table, labelled: bool) -> Table:
        """Another outcome takes the place of death, and death then only ends the stay."""
        own, role = (self.target, "died") if self.target else (self.target_time, "death_time")
        if own is None or not (labelled or own in stays):
            return stays
        frame = stays.frame.drop(columns=["died", "death_time"], errors="ignore")
        if "death_time" in stays and "discharge_time" not in stays:
            frame["discharge_time"] = stays.frame["death_time"]
        frame[role] = stays.require(own)
        written = {"discharge_time": stays.written.get("death_time", "")} | stays.written
        return replace(stays, frame=frame, written=written | {role: own})

    def _values(self, table: Table, stay: np.ndarray, time: np.ndarray) -> pd.DataFrame:
        if "variable" in table:
            row, names, values = (
                np.arange(len(table)),
                table.ids("variable"),
                table.numbers("value"),
            )
        else:
            mapped = (*self.mapping.variables, *HOURLY)
            columns = [
                name
                for name in table.frame
                if name not in KEYS and (name in mapped or not named_like_id(table.written[name]))
            ]
            if not columns or "value" in table:
                raise InputError(
                    f"{table.name} needs a column 'variable', or a column for each one."
                )
            if leaked := {fold_name(self.target), fold_name(self.target_time)} & set(columns):
                raise InputError(f"'{leaked.pop()}' is the outcome. Keep it in the stays alone.")
            grid = np.column_stack([table.numbers(name) for name in columns])
            row, column = np.nonzero(~np.isnan(grid))
            names, values = pd.Categorical.from_codes(column, pd.Index(columns)), grid[row, column]
        declared = np.array(
            [
                bool(self.mapping.variables.get(fold_name(n), Target("")).unit)
                for n in names.categories
            ]
        )
        undeclared = ~declared[names.codes]
        names, values = self.mapping.apply(names, values)
        rows = pd.DataFrame(
            {"stay": stay[row], "time": time[row], "variable": names, "value": values}
        )
        if "unit" in table and "variable" in table:
            given = table.categories("unit")
            for (name, unit), own in rows.assign(unit=given)[undeclared].groupby(
                ["variable", "unit"], observed=True
            ):
                if name in units.FACTORS:
                    rows.loc[own.index, "value"] = units.convert(
                        name, unit, own["value"].to_numpy()
                    )
        return units.as_fractions(rows)

    def _static(self, stays: Table, name: str) -> np.ndarray | pd.Categorical:
        if not (STATIC[name].unit if name in STATIC else stays.is_numeric(name)):
            return stays.categories(name)
        unit = next((t.unit for t in self.mapping.variables.values() if t.name == name), None)
        values = units.convert(name, unit, stays.numbers(name))
        units.check(name, values, len(values))
        return values


def _require(table: Table, *columns: str) -> None:
    for name in (name for name in columns if name not in table):
        raise InputError(
            f"{table.name} has no column '{name}'. Rename one, or name it in a data.mapping file, "
            f"as columns: {{{name}: ...}}. For other data than ICU stays, set experiment. Its "
            f"columns are: {', '.join(list(table.written.values())[:25])}."
        )


def _check_outcome(stays: Table, described: pd.DataFrame) -> None:
    if "died" in stays:
        died = described["died"] = stays.numbers("died")
        if (bad := ~np.isin(died, (0, 1))).any():
            raise stays.error("died", bad, "must be 0 or 1, or yes or no.")
        if (
            "death_time" in stays
            and (bad := described["death_time"].isna().to_numpy() == died).any()
        ):
            raise stays.error("died", bad, "disagrees with death_time. Correct one of them.")
    elif "death_time" not in stays:
        raise InputError(
            f"{stays.name} has no outcome. Add death_time (empty for survivors) or died (0 or 1), "
            "or set data.target or data.target_time."
        )
