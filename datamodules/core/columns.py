"""Which of a table's columns are inputs, and their values. Shared by tables and event logs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from datamodules.core.codes import refuse_missing_codes
from datamodules.core.errors import InputError, suggest
from datamodules.core.ids import holds_long_numbers, named_like_id
from datamodules.core.names import fold_name, words
from datamodules.core.outcome import read_outcome
from datamodules.core.personal import personal
from datamodules.core.schema import Feature
from datamodules.core.units import convert, unit_in_name
from datamodules.io.tables import Table

__all__ = ["Columns", "read_features", "read_outcome", "read_sets"]

CODE_WORDS = {"code", "icd", "zip", "resource"}


@dataclass(frozen=True)
class Columns:
    """The user's word on the columns. These are the `data.*` settings."""

    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    """Inputs although they look like ids or leaks."""
    categorical: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)

    def renamed(self, rename: Callable[[str], str]) -> Columns:
        drop, keep, codes = (
            tuple(map(rename, n)) for n in (self.drop, self.keep, self.categorical)
        )
        labels, units = ({rename(k): v for k, v in m.items()} for m in (self.labels, self.units))
        return Columns(drop, keep, codes, labels, units)

    def check(self, *tables: Table) -> None:
        known = dict.fromkeys(name for table in tables for name in table.frame)
        for key, names in vars(self).items():
            for name in (name for name in names if fold_name(name) not in known):
                hint = suggest(fold_name(name), known)
                raise InputError(f"data.{key}: {tables[0].name} has no column '{name}'. {hint}")

    def choose(
        self,
        table: Table,
        names: Iterable[str],
        audit: dict[str, str],
        patients: np.ndarray | None = None,
    ) -> list[Feature]:
        """The columns that can be inputs, without their vocabularies. `audit` gets the others.

        `patients` says whose each row is, where they have several.
        """
        own = self.renamed(fold_name)
        features = []
        for name in names:
            written = table.written[name]
            is_code = name in own.categorical or bool(CODE_WORDS & set(words(written)))
            is_number = not is_code and table.is_numeric(name)
            reason = "dropped" if name in own.drop else None
            if reason is None and name not in own.keep + own.categorical:
                reason = _unusable(table, name, is_number)
                reason = reason or personal(table, name, is_number or is_code, patients)
            if reason:
                audit[written] = f"not used: {reason}"
                continue
            label, unit = own.labels.get(name, written), own.units.get(name, "")
            yes_no = is_number and (unit == "yes/no" or table.is_flag(name))
            unit, categories = unit.removeprefix("yes/no"), None if is_number else ()
            features.append(Feature(name, label, unit, categories, yes_no=yes_no))
        return features


def _unusable(table: Table, name: str, is_number: bool) -> str | None:
    if named_like_id(table.written[name]):
        return "named like an id"
    if table.is_date(name):
        return "dates"
    if is_number and table.has_fractions(name):
        return None
    values = table.categories(name)
    given = int(values.notna().sum())
    if not given:
        return "empty"
    if holds_long_numbers(values):
        return "long numbers, like an id's"
    if given >= 20 and len(values.categories) > 0.9 * given:
        if not is_number:
            return "text that is different in nearly every row"
        numbers = np.sort(table.numbers(name, _or_categories(name)))[:given]
        if np.mean(np.diff(numbers) == 1) > 0.9:
            return "row numbers"
    return None


def _or_categories(name: str) -> str:
    return f", or the column as categories with data.categorical=[{name}]"


def read_features(
    table: Table, features: Sequence[Feature], audit: dict[str, str], are_fixed: bool = False
) -> tuple[tuple[Feature, ...], np.ndarray]:
    """The features with their vocabularies, and their [row, feature] values.

    A trained model's features `are_fixed`: as numbers or as categories, and in their units.
    """
    read, values = [], np.empty((len(table), len(features)), dtype=np.float32)
    for position, feature in enumerate(features):
        reader = _numbers if feature.categories is None else _categories
        feature, values[:, position], how = reader(table, feature, are_fixed)
        missing = np.count_nonzero(np.isnan(values[:, position]))
        audit[table.written[feature.name]] = how + (f", {missing} missing" if missing else "")
        read.append(feature)
    return tuple(read), values


def _categories(table: Table, feature: Feature, is_fixed: bool) -> tuple[Feature, np.ndarray, str]:
    column = table.categories(feature.name, feature.categories if is_fixed else None)
    values = np.where(column.codes < 0, np.nan, column.codes)
    how = f"{len(column.categories)} categories"
    return replace(feature, categories=tuple(column.categories)), values, how


def _numbers(table: Table, feature: Feature, is_fixed: bool) -> tuple[Feature, np.ndarray, str]:
    name = feature.name
    taken_as = "1 for yes and 0 for no" if feature.yes_no else feature.unit or "a number"
    fixed = f". The model takes '{feature.label}' as {taken_as}"
    values = table.numbers(name, fixed if is_fixed else _or_categories(name))
    if not is_fixed:
        refuse_missing_codes(table, name, values)
    if (written := table.unit(name)) and not (is_fixed and table.dialect.trusts(name)):
        wanted = feature.unit or (unit_in_name(table.written[name]) if is_fixed else "")
        converted = convert(values, written, wanted) if wanted else None
        if converted is not None:
            values = converted
        elif wanted and not table.dialect.trusts(name):
            who = "the model takes" if is_fixed else "data.units says"
            fix = f"Convert the column, or set data.trust=[{name}] if they are the same."
            raise table.error(
                name, ~np.isnan(values), f"is in {written}, and {who} {wanted}. {fix}"
            )
        elif not wanted:
            feature = replace(feature, unit=written)
    given = values[~np.isnan(values)].astype(np.float32)
    if not len(given):
        return feature, values, "no numbers"
    low, high = (float(str(value)) for value in (given.min(), given.max()))
    return replace(feature, extremes=(low, high)), values, f"numbers from {low:g} to {high:g}"


def read_sets(table: Table, column: str | None) -> np.ndarray | None:
    """The column of `data.split`: times, or else folded names."""
    if column is None:
        return None
    empty = table.categories(column).isna()
    if empty.any():
        raise table.error(column, empty, "gives data.split nothing to go by. Fill it in.")
    if table.is_date(column):
        return table.times(column)
    return np.array([fold_name(name) for name in table.ids(column)])
