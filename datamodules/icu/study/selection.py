"""Who is in a study, and what is used of all that is known about them at admission."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from datamodules.core.columns import read_sets
from datamodules.core.errors import InputError, suggest
from datamodules.core.names import fold_name
from datamodules.icu.records import Records
from datamodules.icu.study.where import Where
from datamodules.io.files import read_table

LATER = ("death_time", "discharge_time", "hospital_discharge_time", "died", "los")
"""Whatever the source."""


@dataclass(frozen=True)
class Selection:
    """These are the `data.*` settings."""

    where: str | None = None
    first_stays: bool = False
    static: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    split: str | None = None
    subgroups: tuple[str, ...] = ()

    @property
    def asked(self) -> list[str]:
        """The names whose values decide who is in the study, or in a subgroup."""
        return [*(Where(self.where).names if self.where else ()), *map(fold_name, self.subgroups)]

    def steps(self, records: Records) -> Iterator[tuple[str, np.ndarray]]:
        """Each cause for leaving stays out, in order, with the [stay] that it applies to."""
        if self.first_stays:
            yield "stays that are not the patient's first", ~_is_first(records)
        if self.where:
            where = Where(self.where)
            _refuse_later(records, "where", where.names)
            holds = where.holds(_known(records))
            yield f"stays that do not meet {self.where}", ~holds.to_numpy(bool, na_value=True)
            yield f"stays for which {self.where} is not known", holds.isna().to_numpy()

    def with_columns(self, records: Records, strict: bool) -> Records:
        """Apply `static` and `split`. Unless `strict`, new data may lack a column."""
        static, stays = records.static, records.stays
        for name in (name for name in map(fold_name, self.static) if name not in static):
            if strict or name in records.admission:
                static = static.assign(**{name: _input(records, "static", name).array})
        if self.split:
            name = fold_name(self.split)
            table = read_table(_column(records, "split", name).to_frame())
            stays = stays.assign(set=read_sets(replace(table, name="data.split"), name))
        return replace(records, static=static, stays=stays)

    def check_drop(self, records: Records) -> None:
        variables = records.variables or records.measurements["variable"].cat.categories
        known = [*records.static, *variables, *records.admission]
        for name in (name for name in self.drop if fold_name(name) not in known):
            raise InputError(f"data.drop: there is no '{name}'. {suggest(fold_name(name), known)}")

    def inputs(self, records: Records, exclusions: dict[str, int]) -> Records:
        """Without what is dropped, from which the outcome may already have been derived."""
        if not (dropped := set(map(fold_name, self.drop))):
            return records
        unwanted = records.measurements["variable"].isin(dropped)
        cause = "measurements of variables in data.drop"
        exclusions[cause] = exclusions.get(cause, 0) + int(unwanted.sum())
        return replace(
            records,
            measurements=records.measurements[~unwanted],
            static=records.static.drop(columns=list(dropped), errors="ignore"),
            variables=tuple(name for name in records.variables if name not in dropped),
        )

    def groups(self, inputs: Records, records: Records) -> pd.DataFrame:
        """The subgroups' columns that are not among the `inputs`."""
        names = [name for name in map(fold_name, self.subgroups) if name not in inputs.static]
        columns = {name: _input(records, "subgroups", name).array for name in names}
        return pd.DataFrame(columns, range(len(records.stays)))


def _known(records: Records) -> pd.DataFrame:
    """All that is known at admission."""
    known = records.admission.reset_index(drop=True).reindex(range(len(records.stays)))
    known = known.assign(**{n: c.array for n, c in records.static.items() if n not in known})
    if "start" in records.stays and "admission_time" not in known:
        known["admission_time"] = pd.to_datetime(records.times("start"), unit="s")
    return known


def _refuse_later(records: Records, key: str, names: Iterable[str]) -> None:
    for name in (name for name in names if name in (*LATER, *records.later)):
        instead = " For a minimum length, set data.min_hours." * (key == "where")
        raise InputError(
            f"data.{key}: '{name}' is learnt after admission, so using it would give the outcome "
            f"away. Leave it out.{instead}"
        )


def _column(records: Records, key: str, name: str) -> pd.Series:
    _refuse_later(records, key, [name])
    if name not in (known := _known(records)):
        raise InputError(
            f"data.{key}: nothing called '{name}' is known at admission. "
            f"{suggest(name, known.columns)}"
        )
    return known[name]


def _input(records: Records, key: str, name: str) -> pd.Series:
    if (column := _column(records, key, name)).dtype.kind == "M":
        raise InputError(f"data.{key}: '{name}' holds dates. Name numbers or categories.")
    return column


def _is_first(records: Records) -> np.ndarray:
    if "stay_number" in records.admission:
        return np.asarray(records.admission["stay_number"] == 1)
    if "start" not in records.stays and records.stays["patient"].duplicated().any():
        raise InputError(
            "data.first_stays needs the order of a patient's stays. Give the stays an "
            "admission_time with dates, or a stay_number."
        )
    order = np.argsort(records.times("start"), kind="stable")
    is_first = np.empty(len(order), dtype=bool)
    is_first[order] = ~records.stays["patient"].iloc[order].duplicated()
    return is_first
