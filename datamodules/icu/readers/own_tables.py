"""A hospital's own measurements, long or wide, with a table of stays."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from datamodules.core.columns import read_sets
from datamodules.core.errors import InputError, suggest
from datamodules.core.ids import named_like_id, patients_of
from datamodules.core.names import fold_name, words
from datamodules.core.personal import PERSONAL_HEADING
from datamodules.icu.catalogue import EVENTS, HOURLY, STATIC
from datamodules.icu.harmonise import harmonise
from datamodules.icu.mapping import Mapping, Target
from datamodules.icu.readers import own_stays
from datamodules.icu.readers.own_times import TIMES, hours_since_admission
from datamodules.icu.records import Records
from datamodules.icu.study.selection import Selection
from datamodules.io.tables import Table

KEYS = ("stay", "patient", "time", "admission_time", "died", *TIMES)
ALIASES = {"stay_id": "stay", "patient_id": "patient", "subject_id": "patient", "gender": "sex"}
WEIGHT = "admission_weight"


@dataclass(frozen=True)
class OwnTables:
    """Of the stays' columns, only the catalogue's and those in `selection.static` become inputs.

    Such tables often hold facts known only at discharge, which would give the outcome away.
    """

    mapping: Mapping
    selection: Selection = field(default_factory=Selection)
    target: str | None = None
    """A 0 or 1 or a number for the whole stay, in place of death."""
    target_time: str | None = None
    """The time of an onset, or with `target` the end of follow-up."""
    target_type: str | None = None
    needs_deaths: bool = True
    """Unless there is a target. Otherwise the outcome does not come from the table of stays."""
    derives: bool = False
    """The outcome is derived from the measurements, perhaps from those that are no inputs."""
    keep: Collection[str] = ()
    inputs: dict[str, str] | None = None
    """Those of the model that the data is read for, and their units."""

    def read(self, measurements: Table, stays: Table | None, labelled: bool) -> Records:
        measurements = self._renamed(measurements, {})
        _require(measurements, "stay", "time")
        if stays is None:
            if labelled and self.needs_deaths:
                raise InputError(
                    "Training needs the outcomes. Set data.stays to the table of stays."
                )
            ids = pd.DataFrame({"stay": measurements.ids("stay").categories})
            stays = Table(measurements.name, ids, written={"stay": "stay"})
        stays = self._with_onsets(self._renamed(stays, self.mapping.variables), labelled)
        stays, listed, position = _in_order(stays, measurements)

        described, notes = pd.DataFrame({"id": listed, "patient": listed}), list[str]()
        if labelled:
            described["patient"] = self._patients(measurements, stays, position, listed, notes)
        time = hours_since_admission(self.mapping, measurements, stays, position, described, notes)
        if self.selection.split is not None:
            described["set"] = read_sets(stays, self.selection.split)
        units = self._add_outcome(stays, described) if labelled else {}
        dropped = {fold_name(name) for name in self.selection.drop}
        dropped |= {t.name for key, t in self.mapping.variables.items() if key in dropped}
        needed = (*HOURLY, *EVENTS) if self.derives else ()
        unread = {name for name in dropped if self.mapping.target(name).name not in needed}
        rows = self._values(measurements, position, time, unread, notes)
        if labelled:
            names = (self.mapping.target(name).name for name in rows["variable"].cat.categories)
            self._check_drop({*names, *measurements.frame, *stays.frame})

        outcomes = [fold_name(name) for name in (self.target, self.target_time) if name]
        static = self._static(stays, dropped, outcomes, notes)
        if labelled and self.inputs is None:
            shown = [*static, *map(fold_name, self.selection.subgroups)]
            own_stays.refuse_personal(stays, shown, described["patient"].to_numpy(), self.keep)
        for name in set(static) - set(STATIC):
            units[name] = (self.inputs or {}).get(name) or stays.unit(name)
        later = own_stays.learnt_later(stays, outcomes, self.keep)
        asked = [*self.selection.asked, *STATIC.keys() - dropped, WEIGHT, "stay_number"]
        admission = own_stays.at_admission(stays, later, asked, self.mapping)

        weights = admission[WEIGHT].to_numpy() if WEIGHT in admission else None
        found = harmonise(rows, self.mapping, weights, unread, self.inputs)
        empty = Counter(measurements.left_out) + Counter(stays.left_out)
        return Records(
            found.rows,
            described,
            static,
            self.target or self.target_time,
            units=units | found.units,
            catalogue=self.mapping.catalogue,
            admission=admission,
            later=later,
            notes=notes,
            exclusions=found.exclusions | empty,
        )

    def _add_outcome(self, stays: Table, described: pd.DataFrame) -> dict[str, str]:
        """Returns its unit, if it is a number."""
        if self.target:
            kind = "survival" if self.target_time else self.target_type
            values, is_number = own_stays.read_label(stays, self.target, kind)
            described["number" if is_number else "label"] = values
            if self.target_time:
                described["onset_time"] = described["onset_time"].where(~np.isnan(values))
            return {self.target: stays.unit(self.target)}
        if self.needs_deaths and not self.target_time:
            own_stays.add_deaths(stays, described)
        return {}

    def _check_drop(self, known: set[str]) -> None:
        unknown = set(map(fold_name, self.selection.drop)) - known - set(self.mapping.variables)
        for name in sorted(unknown):
            raise InputError(f"data.drop: there is no '{name}'. {suggest(name, known)}")

    def _static(
        self, stays: Table, dropped: set[str], outcomes: list[str], notes: list[str]
    ) -> pd.DataFrame:
        wanted = [*(n for n in STATIC if n in stays), *map(fold_name, self.selection.static)]
        wanted = [name for name in wanted if name not in dropped]
        if forbidden := set(wanted) & {*outcomes, "label", *KEYS}:
            raise InputError(
                f"'{min(forbidden)}' is an id or an outcome. Remove it from data.static."
            )
        used = {*wanted, *outcomes, *KEYS, fold_name(self.selection.split)}
        if unused := [name for name in stays.frame if name not in used]:
            notes.append(f"Not inputs (see data.static): {', '.join(unused)}.")
        goals = self.inputs or {}
        columns = {n: own_stays.read_column(stays, n, self.mapping, goals.get(n)) for n in wanted}
        return pd.DataFrame(columns, range(len(stays)))

    def _is_personal(self, table: Table, name: str) -> bool:
        """In a table of measurements, the heading is enough: a patient's rows repeat the value."""
        named = PERSONAL_HEADING.search(" ".join(words(table.written.get(name, name))))
        return bool(named) and name not in {*(self.inputs or ()), *map(fold_name, self.keep)}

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
        taken = ("stay", "stay_number", self.selection.split, *self.selection.static)
        for table, rows in ((stays, slice(None)), (of_stays, measured)):
            if found := patients_of(table, taken):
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

    def _with_onsets(self, stays: Table, labelled: bool) -> Table:
        """Another outcome takes the place of death, and death then only ends the stay."""
        frame, own = stays.frame.drop(columns="onset_time", errors="ignore"), self.target_time
        if own is None or not (labelled or own in stays):
            return replace(stays, frame=frame)
        frame["onset_time"] = stays.require(own)
        return replace(stays, frame=frame, written=stays.written | {"onset_time": own})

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
            if unit := table.unit("value"):
                has_it = table.require("value").astype("str").str.contains(unit, regex=False)
                others = np.asarray(rows.get("unit"), object)
                rows["unit"] = pd.Categorical(np.where(has_it, unit, others))
        else:
            columns = self._columns(table, dropped, notes)
            grid = np.column_stack([table.numbers(name) for name in columns])
            row, column = np.nonzero(~np.isnan(grid))
            names = pd.Categorical.from_codes(column, pd.Index(columns))
            rows = pd.DataFrame({"stay": stay[row], "time": time[row], "variable": names})
            rows["value"] = grid[row, column]
            if any(written := [table.unit(name) or None for name in columns]):
                rows["unit"] = pd.Categorical(written).take(column)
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
        mapped = (*self.mapping.variables, *self.mapping.catalogue, *EVENTS)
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


def _in_order(stays: Table, measurements: Table) -> tuple[Table, pd.Index, np.ndarray]:
    """The stays sorted by id, those ids, and each measurement's position among them."""
    _require(stays, "stay")
    stay, listed = measurements.ids("stay"), pd.Index(stays.ids("stay").astype(str))
    if listed.has_duplicates:
        raise stays.error("stay", listed.duplicated(), "is listed twice. Keep one row for it.")
    stays, listed = replace(stays, frame=stays.frame.iloc[listed.argsort()]), listed.sort_values()
    position = listed.get_indexer(stay.categories)[stay.codes]
    if (position < 0).any():
        raise measurements.error("stay", position < 0, f"is not in {stays.name}. Add it there.")
    return stays, listed, position


def _require(table: Table, *columns: str) -> None:
    for name in (name for name in columns if name not in table):
        raise InputError(
            f"{table.name} has no column '{name}'. Rename one, or name it in a data.mapping file, "
            f"as columns: {{{name}: ...}}. For other data than ICU stays, set experiment. Its "
            f"columns are: {', '.join(list(table.written.values())[:25])}."
        )
