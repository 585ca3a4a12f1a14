"""A hospital's own measurements, long or wide, with a table of stays."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from datamodules.core.columns import read_sets
from datamodules.core.errors import InputError, suggest
from datamodules.core.ids import named_like_id, patients_of
from datamodules.core.names import fold_name, words
from datamodules.icu import unit_checks, units
from datamodules.icu.catalogue import HOURLY, STATIC
from datamodules.icu.harmonise import harmonise
from datamodules.icu.mapping import Mapping, Target
from datamodules.icu.readers.own_times import TIMES, hours_since_admission
from datamodules.icu.records import Records
from datamodules.io.tables import Table

KEYS = ("stay", "patient", "time", "admission_time", "died", *TIMES)
ALIASES = {"stay_id": "stay", "patient_id": "patient", "subject_id": "patient", "gender": "sex"}
PERSONAL = re.compile(
    r"(first|last|middle|given|family|full|maiden|sur|fore|patient|pt|kin) ?name|^name$|e ?mail"
    r"|\b(tele)?phone|\b(tel|fax|ssn|street)\b|mobile( n|$)|address|post(al)? ?code|\bzip"
)
WEIGHT = "admission_weight"
EMAIL = r"\S+@\S+\.\w"
FEWEST_PEOPLE = 20
"""Text with so many values, and one for every second patient, tells who they are."""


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
    keep: Collection[str] = ()
    inputs: dict[str, str] | None = None
    """Those of the model that the data is read for, and their units."""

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
            _check_outcome(stays, described, self.target or self.target_time)
        dropped = {fold_name(name) for name in self.drop}
        dropped |= {t.name for key, t in self.mapping.variables.items() if key in dropped}
        rows = self._values(measurements, position, time, dropped, notes)
        names = (self.mapping.target(name).name for name in rows["variable"].cat.categories)
        known = {*names, *measurements.frame, *stays.frame}
        if labelled and (
            unknown := set(map(fold_name, self.drop)) - known - set(self.mapping.variables)
        ):
            raise InputError(
                f"data.drop: there is no '{min(unknown)}'. {suggest(min(unknown), known)}"
            )

        wanted = [name for name in STATIC if name in stays] + list(map(fold_name, self.static))
        wanted = [name for name in wanted if name not in dropped]
        outcomes = {fold_name(self.target), fold_name(self.target_time), "label", *KEYS}
        if forbidden := set(wanted) & outcomes:
            raise InputError(
                f"'{min(forbidden)}' is an id or an outcome. Remove it from data.static."
            )
        static = pd.DataFrame({name: self._static(stays, name) for name in wanted}, described.index)
        if labelled and self.inputs is None:
            self._refuse_personal(stays, static, described["patient"].nunique())
        unused = [n for n in stays.frame if n not in {*wanted, *outcomes, fold_name(self.split)}]
        notes += [f"Not inputs (see data.static): {', '.join(unused)}."] if unused else []

        weights = self._static(stays, WEIGHT) if WEIGHT in stays else None
        found = harmonise(rows, self.mapping, weights, dropped, self.inputs)
        return Records(
            found.rows,
            described,
            static,
            self.target or self.target_time,
            units=found.units,
            notes=notes,
            exclusions=found.exclusions,
        )

    def _is_personal(self, table: Table, name: str) -> bool:
        named = PERSONAL.search(" ".join(words(table.written.get(name, name))))
        return bool(named) and name not in {*(self.inputs or ()), *map(fold_name, self.keep)}

    def _refuse_personal(self, stays: Table, static: pd.DataFrame, patients: int) -> None:
        """A model's folder holds each input's categories and quantiles, and is passed on."""
        for name in static:
            is_text = isinstance(static[name].dtype, pd.CategoricalDtype)
            texts = static[name].cat.categories.astype("str") if is_text else pd.Index([], "str")
            many = len(texts) >= max(FEWEST_PEOPLE, patients / 2)
            many &= name not in map(fold_name, self.keep)
            if many or texts.str.contains(EMAIL).any() or self._is_personal(stays, name):
                raise InputError(
                    f"'{stays.written.get(name, name)}' seems to hold names, contact details or "
                    "free text, which a model must not store. Add it to data.drop."
                )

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
        own, role = (self.target, "label") if self.target else (self.target_time, "onset_time")
        if own is None and "died" in stays:
            own, role = "died", "label"
        frame = stays.frame.drop(columns=["label", "onset_time"], errors="ignore")
        if own is None or not (labelled or own in stays):
            return replace(stays, frame=frame)
        frame[role] = stays.require(own)
        return replace(stays, frame=frame, written=stays.written | {role: own})

    def _values(
        self, table: Table, stay: np.ndarray, time: np.ndarray, dropped: set[str], notes: list[str]
    ) -> pd.DataFrame:
        """`stay`, `time`, `variable`, `value` and perhaps `unit`, as the file has them."""
        if "variable" in table:
            names = table.ids("variable")
            rows = pd.DataFrame({"stay": stay, "time": time, "variable": names})
            rows["value"] = table.numbers("value")
            if "unit" in table:
                rows["unit"] = table.categories("unit")
        else:
            columns = self._columns(table, dropped, notes)
            grid = np.column_stack([table.numbers(name) for name in columns])
            row, column = np.nonzero(~np.isnan(grid))
            names = pd.Categorical.from_codes(column, pd.Index(columns))
            rows = pd.DataFrame({"stay": stay[row], "time": time[row], "variable": names})
            rows["value"] = grid[row, column]
        for name in names.categories:
            target = self.mapping.target(name)
            if (target.values or target.when) and target.name not in dropped:
                raise InputError(
                    f"data.mapping reads '{name}' with values: or when:, which need MEDS. "
                    "Give it a plain entry."
                )
        return rows

    def _columns(self, table: Table, dropped: set[str], notes: list[str]) -> list[str]:
        """Those of a wide table that are variables."""
        mapped = (*self.mapping.variables, *HOURLY)
        columns = [name for name in table.frame if name not in (*KEYS, *dropped - {"weight"})]
        if unused := [
            name
            for name in columns
            if name not in mapped
            and (named_like_id(table.written[name]) or self._is_personal(table, name))
        ]:
            notes.append(f"Ids, names or contact details, and so not inputs: {', '.join(unused)}.")
        columns = [name for name in columns if name not in unused]
        if not columns or "value" in table:
            raise InputError(f"{table.name} needs a column 'variable', or a column for each one.")
        if leaked := {fold_name(self.target), fold_name(self.target_time)} & set(columns):
            raise InputError(f"'{leaked.pop()}' is the outcome. Keep it in the stays alone.")
        return columns

    def _static(self, stays: Table, name: str) -> np.ndarray | pd.Categorical:
        if not (STATIC[name].unit if name in STATIC else stays.is_numeric(name)):
            return stays.categories(name)
        targets = self.mapping.variables.values()
        unit = next((t.unit for t in targets if t.name == name and t.unit), None)
        values = stays.numbers(name)
        unit_checks.check(name, values, np.arange(len(values)), unit)
        return units.required(name, unit)(values) if unit else values


def _require(table: Table, *columns: str) -> None:
    for name in (name for name in columns if name not in table):
        raise InputError(
            f"{table.name} has no column '{name}'. Rename one, or name it in a data.mapping file, "
            f"as columns: {{{name}: ...}}. For other data than ICU stays, set experiment. Its "
            f"columns are: {', '.join(list(table.written.values())[:25])}."
        )


def _check_outcome(stays: Table, described: pd.DataFrame, outcome: str | None) -> None:
    if "label" in stays:
        label = described["label"] = stays.numbers("label")
        if (bad := ~np.isin(label, (0, 1))).any():
            raise stays.error("label", bad, "must be 0 or 1, or yes or no.")
        timed = outcome is None and "death_time" in stays
        if timed and (bad := described["death_time"].isna().to_numpy() == label).any():
            raise stays.error("label", bad, "disagrees with death_time. Correct one of them.")
    elif outcome is None and "death_time" not in stays:
        raise InputError(
            f"{stays.name} has no outcome. Add death_time (empty for survivors) or died (0 or 1), "
            "or set data.target or data.target_time."
        )
