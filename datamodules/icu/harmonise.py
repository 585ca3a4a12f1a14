"""Measurements in a source's own names and units -> in the catalogue's."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.icu import unit_checks, units
from datamodules.icu.catalogue import HOURLY
from datamodules.icu.mapping import Mapping, Target


class Harmonised(NamedTuple):
    rows: pd.DataFrame
    units: dict[str, str]
    """Of the variables that are not in the catalogue."""
    exclusions: dict[str, int]


def harmonise(
    rows: pd.DataFrame,
    mapping: Mapping,
    weights: np.ndarray | pd.Categorical | None = None,
    dropped: Collection[str] = (),
    known_units: dict[str, str] | None = None,
    trusted: Collection[str] = (),
) -> Harmonised:
    """`rows` has `stay`, `time`, `value`, and categorical `variable` and perhaps `unit`.

    A dose is divided by the stay's entry in `weights`, or else by the latest weight before it.
    A variable outside the catalogue is put in its `known_units`, or else in its commonest,
    unless the mapping defines it. The units of the `trusted` names are not checked.
    """
    given = rows["variable"].cat.categories
    targets = [mapping.target(name) for name in given]
    codes, stay = rows["variable"].cat.codes.to_numpy(), rows["stay"].to_numpy()
    values = rows["value"].to_numpy(np.float64, copy=True)
    written = rows["unit"].array if "unit" in rows else None
    by_weight, own_units = np.zeros(len(rows), dtype=bool), dict[str, str]()
    for code, own in pd.Series(codes).groupby(codes).indices.items():
        target = targets[code]
        if target.value is not None:
            values[own] = target.value
        if target.name in dropped and target.name != "weight":
            continue
        own = own[~np.isnan(values[own])]
        groups = _by_unit(own, None if target.value is not None else written)
        stated, goal = [unit for unit in groups if unit], None
        if target.name not in HOURLY:
            goal = (known_units or {}).get(target.name) or next(iter(stated), "")
            goal = own_units.setdefault(target.name, mapping.own_unit(target.name) or goal)
        checked = given[code] not in trusted and target.name not in dropped
        for label, part in groups.items():
            unit = _unit(target, label, stated)
            convert = units.required(target.name, unit, goal) if unit else units.Conversion()
            if target.name == "fio2" and convert.factor == 1:
                # It is charted both ways, often in one file, and the two ranges do not overlap.
                values[part] /= np.where((values[part] >= 20) & (values[part] <= 100), 100, 1)
            if checked:
                unit_checks.check(target.name, values[part], stay[part], unit, unit == label)
            values[part], by_weight[part] = convert(values[part]), convert.by_weight
        if checked and target.name in mapping.own:
            unit_checks.check_range(
                target.name, mapping.own[target.name], values[own[~by_weight[own]]]
            )
    names = pd.Categorical([target.name for target in targets]).take(codes)
    rows = rows[["stay", "time"]].assign(variable=names, value=values)

    unwanted = rows["variable"].isin(dropped).to_numpy()
    weightless = by_weight & (values != 0)
    if weightless.any():
        kilograms = _weights(rows, weightless, weights)
        values[weightless] /= kilograms
        rows, weightless[weightless.copy()] = rows.assign(value=values), np.isnan(kilograms)
    exclusions = {
        "measurements of variables in data.drop": int(unwanted.sum()),
        "doses that need a weight, where none is known": int(weightless.sum()),
    }
    return Harmonised(rows[~unwanted & ~weightless], own_units, exclusions)


def _by_unit(rows: np.ndarray, written: pd.Categorical | None) -> dict[str, np.ndarray]:
    """The rows of each unit, the commonest first. Those with none are under ""."""
    if written is None:
        return {"": rows}
    codes, labels = written.codes[rows], [*written.categories, ""]
    return {labels[code]: rows[codes == code] for code in pd.Series(codes).value_counts().index}


def _unit(target: Target, label: str, stated: list[str]) -> str | None:
    """A row's own unit comes before the mapping's, and that before the other rows' only one."""
    if label and (not target.unit or units.conversion(target.name, label)):
        return label
    return target.unit or (stated[0] if len(stated) == 1 else None)


def _weights(
    rows: pd.DataFrame, doses: np.ndarray, admission: np.ndarray | pd.Categorical | None
) -> np.ndarray:
    """[dose] in kg, as known at its time."""
    plausible, keys = HOURLY["weight"].admits, ["stay", "time"]
    weighed = rows[(rows["variable"] == "weight") & plausible(rows["value"].to_numpy())].dropna()
    given = rows.loc[doses, keys].reset_index(drop=True).sort_values("time")
    latest = pd.merge_asof(given, weighed.sort_values("time"), on="time", by="stay")["value"]
    found = latest.set_axis(given.index).sort_index().to_numpy()
    if admission is not None:
        first = np.asarray(admission, dtype=np.float64)[rows.loc[doses, "stay"]]
        found = np.where(plausible(first) & ~np.isnan(first), first, found)
    if np.isnan(found).all():
        raise InputError(
            f"'{rows.loc[doses, 'variable'].iloc[0]}' is not given per kg, and no weight is known "
            "by then. Add admission_weight to the stays, or weight to the measurements."
        )
    return found
