"""A table's columns -> features, an outcome and a split. Shared by tables and event logs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError, suggest
from datamodules.core.ids import holds_long_numbers, named_like_id
from datamodules.core.names import fold_name, words
from datamodules.core.schema import Feature
from datamodules.core.task import Task
from datamodules.io.tables import FLAGS, Table

CODE_WORDS = {"code", "icd", "zip", "resource"}
MOST_CLASSES = 50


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
        known = [name for table in tables for name in table.frame]
        for key, names in vars(self).items():
            for name in (name for name in names if fold_name(name) not in known):
                hint = suggest(fold_name(name), known)
                raise InputError(f"data.{key}: {tables[0].name} has no column '{name}'. {hint}")

    def choose(self, table: Table, names: Iterable[str], audit: dict[str, str]) -> list[Feature]:
        """The columns that can be inputs, without their vocabularies. `audit` gets the others."""
        own = self.renamed(fold_name)
        features = []
        for name in names:
            written = table.written[name]
            is_code = name in own.categorical or bool(CODE_WORDS & set(words(written)))
            is_number = not is_code and table.is_numeric(name)
            reason = "dropped" if name in own.drop else None
            if reason is None and name not in own.keep + own.categorical:
                reason = _unusable(table, name, is_number)
            if reason:
                audit[written] = f"not used: {reason}"
            else:
                label, unit = own.labels.get(name, written), own.units.get(name, "")
                feature = Feature(
                    name, label, unit.removeprefix("yes/no"), None if is_number else ()
                )
                features.append(
                    replace(feature, yes_no=is_number and (unit == "yes/no" or table.is_flag(name)))
                )
        return features


def _unusable(table: Table, name: str, is_number: bool) -> str | None:
    if named_like_id(table.written[name]):
        return "named like an id"
    values = table.categories(name)
    given = int(values.notna().sum())
    if not given:
        return "empty"
    if table.is_date(name):
        return "dates"
    if holds_long_numbers(values):
        return "long numbers, like an id's"
    if given >= 20 and len(values.categories) > 0.9 * given:
        if not is_number:
            return "text that is different in nearly every row"
        numbers = np.sort(table.numbers(name, _or_categories(name)))[:given]
        if (numbers == numbers.round()).all() and np.mean(np.diff(numbers) == 1) > 0.9:
            return "row numbers"
    return None


def _or_categories(name: str) -> str:
    return f", or the column as categories with data.categorical=[{name}]"


def read_features(
    table: Table, features: Sequence[Feature], audit: dict[str, str], are_fixed: bool = False
) -> tuple[tuple[Feature, ...], np.ndarray]:
    """The features with their vocabularies, and their [row, feature] values.

    A trained model's features `are_fixed`, as numbers or as categories.
    """
    read, values = [], np.empty((len(table), len(features)), dtype=np.float32)
    for position, feature in enumerate(features):
        if feature.categories is None:
            unit = "1 for yes and 0 for no" if feature.yes_no else feature.unit or "a number"
            fixed = f". The model takes '{feature.label}' as {unit}"
            otherwise = fixed if are_fixed else _or_categories(feature.name)
            values[:, position] = table.numbers(feature.name, otherwise)
            given = pd.Series(values[:, position])
            how = f"numbers from {given.min():g} to {given.max():g}"
        else:
            column = table.categories(feature.name)
            feature = replace(feature, categories=tuple(column.categories))
            values[:, position] = np.where(column.codes < 0, np.nan, column.codes)
            how = f"{len(column.categories)} categories"
        missing = np.count_nonzero(np.isnan(values[:, position]))
        audit[table.written[feature.name]] = how + (f", {missing} missing" if missing else "")
        read.append(feature)
    return tuple(read), values


def read_outcome(
    table: Table, target: str, positive: str | None, known: Task | None = None
) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes, with the event last, and each row's class, or -1 where it has none.

    Yes, true and 1 are one class, named 1, so that every spelling gives the same result.
    """
    column = table.categories(target)
    names = list(column.categories)
    flags = [str(int(FLAGS[n.casefold()])) if n.casefold() in FLAGS else n for n in names]
    if set(flags) <= {"0", "1"}:
        names = flags
        positive = (
            f"{FLAGS[positive.casefold()]:g}"
            if positive and positive.casefold() in FLAGS
            else positive
        )
    classes = sorted(set(names), key=fold_name) if known is None else list(known.classes)
    if known is None:
        classes = _event_last(classes, target, positive)
    position = {fold_name(name): code for code, name in enumerate(classes)}
    labels = np.array([position.get(fold_name(name), -2) for name in names] + [-1])[column.codes]
    if (labels == -2).any():
        raise table.error(target, labels == -2, f"is none of the classes {', '.join(classes)}.")
    return tuple(classes), labels


def _event_last(classes: list[str], target: str, positive: str | None) -> list[str]:
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise InputError(
            f"'{target}' has {len(classes)} distinct values, and an outcome needs 2 to "
            f"{MOST_CLASSES} classes. Check data.target."
        )
    if positive is None:
        if len(classes) == 2 and classes != ["0", "1"]:
            raise InputError(
                f"Which class of '{target}' is the event? Set data.positive to "
                f"'{classes[0]}' or '{classes[1]}'."
            )
        return classes
    if fold_name(positive) not in map(fold_name, classes):
        raise InputError(
            f"data.positive: '{target}' has no '{positive}'. {suggest(positive, classes)}"
        )
    return sorted(classes, key=lambda name: fold_name(name) == fold_name(positive))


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
