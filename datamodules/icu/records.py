"""What every ICU source delivers, before it is cut into hours."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from datamodules.icu.sofa import WARDLIGHT, Conventions


@dataclass
class Records:
    """Times are hours since ICU admission, and values are in the catalogue's units."""

    measurements: pd.DataFrame
    """`stay` (a position in `stays`), `time`, `variable` (categorical) and `value`."""
    stays: pd.DataFrame
    """`id` and `patient`, and those of these that the source has:

    `death_time`, or else `died`, for the label; `discharge_time`; `recorded_until`, if the
    recording goes on past the last measurement; `hours`, if the source fixes their number; `start`,
    the date of time 0 in seconds; and `set`, for the user's own split."""
    static: pd.DataFrame
    """A numeric or categorical column for each static feature, in the order of `stays`."""
    outcome: str | None = None
    """What `death_time` or `died` stand for, if it is not death."""
    sepsis_labels: np.ndarray | None = None
    """[hour of all stays] for a source that labels its own hours."""
    variables: tuple[str, ...] = ()
    """The source's variables, if some may be absent from these stays."""
    conventions: Conventions = WARDLIGHT
    quantities: pd.DataFrame | None = None
    """`stay`, `time`, `quantity` and `value`, if the conventions derive SOFA's inputs their way."""
    simulated: bool = False
    notes: list[str] = field(default_factory=list)
    exclusions: dict[str, int] = field(default_factory=dict)
