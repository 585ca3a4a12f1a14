"""When a treatment is first charted."""

from collections.abc import Sequence

import numpy as np

from datamodules.icu.binning import BEFORE_ADMISSION_HOURS
from datamodules.icu.records import Records


def lacks_all(records: Records, names: Sequence[str]) -> list[str]:
    """Any one of the variables would do."""
    return [] if any(map(records.has, names)) else list(names)


def first_given(records: Records, names: Sequence[str]) -> np.ndarray:
    """[stay] the first time at which one of the variables is above 0."""
    tables, first = [records.charted(name) for name in names], np.full(len(records.stays), np.nan)
    if records.quantities is not None:
        # These have the time of the treatment itself, which may be hours before it was entered.
        tables.append(records.quantities[records.quantities["quantity"].isin(names)])
    for rows in tables:
        given = rows[(rows["value"] > 0) & (rows["time"] >= -BEFORE_ADMISSION_HOURS)]
        np.fmin.at(first, given["stay"].to_numpy(np.int64), given["time"].to_numpy())
    return first
