"""When a treatment is first charted."""

from collections.abc import Sequence

import numpy as np

from datamodules.icu.binning import clean
from datamodules.icu.records import Records


def lacks_all(records: Records, names: Sequence[str]) -> list[str]:
    """Any one of the variables would do."""
    present = records.variables or records.measurements["variable"].unique()
    return [] if set(names) & set(present) else list(names)


def first_given(records: Records, names: Sequence[str]) -> np.ndarray:
    """[stay] the first time at which one of the variables is above 0."""
    rows, never = records.measurements, np.full(len(records.stays), np.nan)
    given = clean(rows[rows["variable"].isin(names) & (rows["value"] > 0)], never, {})
    if (exact := records.quantities) is not None:
        # These have the time of the treatment itself, which may be hours before it was entered.
        exact = exact[exact["quantity"].isin(names) & (exact["value"] > 0)]
        np.fmin.at(never, exact["stay"].to_numpy(), exact["time"].to_numpy())
    np.fmin.at(never, given["stay"].to_numpy(), given["time"].to_numpy())
    return never
