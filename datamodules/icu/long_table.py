"""A table of measurements (`stay, time, variable, value`), with a table of stays."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from datamodules.columns import read_sets
from datamodules.errors import InputError
from datamodules.icu.catalogue import STATIC
from datamodules.icu.records import Records
from datamodules.tables import Table, fold_name

TIMES = ("death_time", "discharge_time")


def read_records(
    measurements: Table,
    stays: Table | None,
    static: Collection[str],
    split: str | None,
    labelled: bool,
) -> Records:
    """Of the stays' columns, only the catalogue's and those named in `static` become inputs.

    Such tables often hold facts known only at discharge, which would give the outcome away.
    """
    stay, time = measurements.ids("stay"), measurements.numbers("time")
    if np.isnan(time).any():
        raise measurements.error("time", np.isnan(time), "is no time. Give hours since admission.")
    if stays is None:
        if labelled:
            raise InputError("Training needs the outcomes. Set data.stays to the table of stays.")
        stays = Table(measurements.name, pd.DataFrame({"stay": stay.categories}))
    listed = pd.Index(stays.ids("stay").astype(str))
    if listed.has_duplicates:
        raise stays.error("stay", listed.duplicated(), "is listed twice. Keep one row for it.")
    order = listed.argsort()
    position = listed[order].get_indexer(stay.categories)[stay.codes]
    if (position < 0).any():
        raise measurements.error("stay", position < 0, f"is not in {stays.name}. Add it there.")

    described = pd.DataFrame({"id": listed})
    described["patient"] = stays.ids("patient").astype(str) if "patient" in stays else listed
    if split is not None:
        described["set"] = read_sets(stays, split)
    for name in TIMES:
        if name in stays:
            described[name] = stays.numbers(name)
            if (negative := described[name].to_numpy() < 0).any():
                raise stays.error(name, negative, "is before admission. Correct it.")
    if labelled:
        _check_outcome(stays, described)

    wanted = [name for name in STATIC if name in stays] + [fold_name(name) for name in static]
    if forbidden := set(wanted) & {"stay", "patient", "died", *TIMES}:
        raise InputError(f"'{min(forbidden)}' is an id or an outcome. Remove it from data.static.")
    features = pd.DataFrame({name: _feature(stays, name) for name in wanted}, described.index)
    written = measurements.ids("variable")
    variable = pd.Categorical(written.categories.map(fold_name)).take(written.codes)
    rows = {"stay": position, "time": time, "variable": variable}
    unused = [
        name
        for name in stays.frame
        if name not in {*wanted, "stay", *described, "died", fold_name(split)}
    ]
    return Records(
        pd.DataFrame(rows | {"value": measurements.numbers("value")}),
        described.iloc[order],
        features.iloc[order],
        notes=[f"Columns not used (see data.static): {', '.join(unused)}."] if unused else [],
    )


def _feature(stays: Table, name: str) -> np.ndarray | pd.Categorical:
    numeric = bool(STATIC[name].unit) if name in STATIC else stays.is_numeric(name)
    return stays.numbers(name) if numeric else stays.categories(name)


def _check_outcome(stays: Table, described: pd.DataFrame) -> None:
    if "died" in stays:
        died = described["died"] = stays.numbers("died")
        if (bad := ~np.isin(died, (0, 1))).any():
            raise stays.error("died", bad, "must be 0 or 1, or yes or no.")
        if "death_time" in stays and (bad := np.isnan(stays.numbers("death_time")) == died).any():
            raise stays.error("died", bad, "disagrees with death_time. Correct one of them.")
    elif "death_time" not in stays:
        raise InputError(
            f"{stays.name} has no outcome. Add death_time (hours since ICU admission, empty for "
            "survivors), or died (0 or 1)."
        )
