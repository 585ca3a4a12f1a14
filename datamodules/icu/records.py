"""What every ICU source delivers, before it is cut into hours."""

from dataclasses import dataclass, field

import pandas as pd


@dataclass
class Records:
    """Times are hours since ICU admission, and values are in the catalogue's units."""

    measurements: pd.DataFrame
    """`stay` (a position in `stays`), `time`, `variable` (categorical) and `value`."""
    stays: pd.DataFrame
    """`id` and `patient`. Where the source has them: `death_time`, or else `died`, for the label;
    `discharge_time`; `set`, for the user's own split; and `recorded_until` if the recording stops while the stay goes on."""
    static: pd.DataFrame
    """A numeric or categorical column for each static feature, in the order of `stays`."""
    simulated: bool = False
    notes: list[str] = field(default_factory=list)
    exclusions: dict[str, int] = field(default_factory=dict)
