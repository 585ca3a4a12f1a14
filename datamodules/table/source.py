"""A table with one row for each case -> a cohort."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.columns import (
    Columns,
    read_features,
    read_sets,
)
from datamodules.core.errors import InputError
from datamodules.core.ids import find_patients, first_copies, id_column, named_like_id
from datamodules.core.leaks import refuse_leaks
from datamodules.core.names import fold_name
from datamodules.core.schema import Schema
from datamodules.core.source import Data, one_file
from datamodules.core.target import described, read_target
from datamodules.io.cache import cached, download
from datamodules.io.files import SUFFIXES, filled_rows, read_table
from datamodules.io.tables import Dialect, Table
from datamodules.table.reshape import as_features, as_trained, one_row_each, refuse_repeats
from datamodules.table.simulator import simulate

BY_ROW = "No column names the patient (data.id), so each row counts as one."


@dataclass(frozen=True)
class TableSource:
    target: str | None = None
    positive: str | None = None
    target_type: str | None = None
    target_time: str | None = None
    id: str | None = None
    """Rows that share it are one patient. By default, a column named like an id."""
    split: str | None = None
    repeats: str | None = None
    """`first` or `last`: make one case of a record's rows, with that value of each column."""
    columns: Columns = field(default_factory=Columns)
    dialect: Dialect = field(default_factory=Dialect)

    def simulated(self, cases: int = 1000) -> Cohort:
        cohort = replace(self, target=self.target or "died").read(simulate(cases))
        return replace(cohort, simulated=True)

    def downloaded(self, url: str) -> Cohort:
        name = PurePosixPath(url).name
        return self.read(download({name: url}, "table") / name)

    def read(self, data: Data, *, labelled: bool = True, like: Schema | None = None) -> Cohort:
        if isinstance(data, pd.DataFrame):
            return self._prepare(data, labelled, like)
        prepare = partial(self._prepare, file := one_file(data, SUFFIXES), labelled, like)
        return cached([file], (self, like), prepare) if labelled else prepare()

    def _prepare(self, source: Data, labelled: bool, like: Schema | None) -> Cohort:
        table, audit = self._table(source, labelled, like)
        key = self._key(table, labelled)
        owner, owners = self._owners(table, like is None) if labelled else (None, None)
        roles = {self.target: "the outcome", key: "the id", self.split: "the split"}
        roles[self.target_time] = "the follow-up time"
        roles[owner] = "the patient"
        taken = {fold_name(name): role for name, role in roles.items() if name is not None}
        audit |= {table.written[name]: role for name, role in taken.items() if name in table}
        if like is None:
            names = sorted(set(table.frame) - set(taken))
            features = self.columns.choose(table, names, audit, owners)
        else:
            features = list(like.static)
            if lacking := [feature.name for feature in features if feature.name not in table]:
                raise InputError(
                    f"{table.name} lacks the model's column {', '.join(map(repr, lacking))}. Add "
                    "each, with empty cells if it is unknown."
                )
        static, values = read_features(table, features, audit, like is not None)

        # Without an id, a row is known by its number, and a second file's rows are other patients.
        numbers = (table.frame.index.to_numpy() - table.lines_above).astype(str)
        patients = np.asarray(table.ids(key), str) if key else numbers
        ids = pd.Series(patients)
        if repeats := ids.duplicated().any():
            ids += "#" + (ids.groupby(ids).cumcount() + 1).astype(str)
        elif key is None and like is not None and labelled:
            patients = np.char.add("test ", numbers)

        notes = [] if key or owner else [BY_ROW]
        if labelled and owners is None:
            owners = patients if repeats else patients[first_copies(values)]
            if copies := int((owners != patients).sum()):
                notes.append(f"{copies} rows repeat another, and count as the same patient.")

        task, outcomes, kept = like.task if like else None, {}, np.ones(len(table), dtype=bool)
        if labelled and self.target is not None:
            found = read_target(
                table,
                self.target,
                positive=self.positive,
                target_type=self.target_type,
                time=self.target_time,
                known=task,
            )
            task = task or described(
                found.task, self.columns.renamed(fold_name), self.target, self.target_time
            )
            outcomes = found.of_rows(kept := found.labels >= 0)
        assert task is not None
        if self.repeats is None:
            refuse_repeats(table, owner or key, kept if labelled else None)
        unlabelled = {} if kept.all() else {"rows with no outcome": int((~kept).sum())}
        sets = read_sets(table, self.split if like is None else None)
        cohort = Cohort.of_rows(
            Schema(task, static, ()),
            values[kept],
            ids=ids.to_numpy(str)[kept],
            patients=(patients if owners is None else owners)[kept],
            **outcomes,
            sets=None if sets is None else sets[kept],
            exclusions=table.left_out | unlabelled,
            audit={name: audit[name] for name in table.written.values() if name in audit},
            notes=notes,
        )
        if like is None:
            refuse_leaks(cohort, table.written, self.columns.keep)
        return cohort

    def _table(
        self, source: Data, labelled: bool, like: Schema | None
    ) -> tuple[Table, dict[str, str]]:
        """A row for each case and a column for each feature, and what became of other columns."""
        table = read_table(source, self.dialect)
        if labelled and self.target is None:
            raise InputError(f"Set data.target to the outcome's column in {table.name}.")
        if self.repeats is not None and (record := self._record(table, labelled)):
            table = one_row_each(table, record, self.repeats, self.target)
        if like is not None:
            return as_trained(table, like.static), {}
        own = self.columns
        settled = (
            self.target,
            self.target_time,
            self.id,
            self.split,
            *own.drop,
            *own.keep,
            *own.categorical,
        )
        reshaped, audit = as_features(table, set(map(fold_name, (*settled, *own.labels))))
        own.check(reshaped, table)
        return reshaped, audit

    def _record(self, table: Table, labelled: bool) -> str | None:
        """The column by which `data.repeats` joins rows."""
        ids = (name for name in table.frame if named_like_id(table.written[name]))
        record = self._key(table, labelled) or next(ids, None)
        if record is None and labelled:
            raise InputError("data.repeats needs the column that names a record. Set data.id.")
        return record

    def _key(self, table: Table, labelled: bool) -> str | None:
        if self.id is not None:
            return self.id if labelled or self.id in table else None
        return id_column(table, (*self.columns.keep, self.target, self.target_time, self.split))

    def _owners(self, table: Table, is_first: bool) -> tuple[str, np.ndarray] | tuple[None, None]:
        """The column that names the patients, if any does, and each row's."""
        own = self.columns
        settled = own.drop + own.categorical if is_first else None
        return find_patients(
            table, self.id, (*own.keep, self.target, self.target_time, self.split), settled
        )


def aligned(predictions: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """A table's predictions under its own index. An empty row has none, and keeps its place."""
    positions = np.flatnonzero(filled_rows(frame))
    if len(positions) != len(predictions):  # joined by `data.repeats`, so no row has its own
        return predictions.set_axis(predictions["id"].rename(None))
    return predictions.set_axis(positions).reindex(range(len(frame))).set_axis(frame.index)
