"""What every ICU source delivers, before it is cut into hours."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from datamodules.icu.catalogue import EVENTS, HOURLY, Variable
from datamodules.icu.sofa import WARDLIGHT, Conventions


@dataclass
class Records:
    """Times are hours since ICU admission, and values are in the catalogue's units."""

    measurements: pd.DataFrame
    """`stay` (a position in `stays`), `time`, `variable` (categorical) and `value`."""
    stays: pd.DataFrame
    """`id` and `patient`, and those of these that the source has:

    `death_time`; `onset_time`, of an `outcome` other than death; `label`, a 0 or 1 for the whole
    stay, if the outcome has no time; `discharge_time`; `hospital_discharge_time`;
    `recorded_until`, if the recording goes on
    past the last measurement; `hours`, if the source fixes their number; `start`, the date of time
    0 in seconds; `admitted`, if the source's hours do not start exactly at admission; and `set`,
    for the user's own split."""
    static: pd.DataFrame
    """A numeric or categorical column for each static feature, in the order of `stays`."""
    outcome: str | None = None
    """What `onset_time` or `label` stands for, if it is not death."""
    sepsis_labels: np.ndarray | None = None
    """[hour of all stays] for a source that labels its own hours."""
    variables: tuple[str, ...] = ()
    """The source's variables, if some may be absent from these stays."""
    units: dict[str, str] = field(default_factory=dict)
    """Of the variables that are not in the catalogue, where the source gives them."""
    catalogue: dict[str, Variable] = field(default_factory=HOURLY.copy)
    """With the variables that the user's mapping defines."""
    evidence: dict[str, pd.DataFrame] = field(default_factory=dict)
    """`stay`, `time` and `value` by variable, for labels and never for inputs: the catalogue's
    `EVENTS`, `culture_day` for cultures with a date alone, and any measurement that the source
    has further back, or by the time of charting."""
    conventions: Conventions = WARDLIGHT
    quantities: pd.DataFrame | None = None
    """`stay`, `time`, `quantity` and `value`, if the conventions derive SOFA's inputs their way."""
    admission: pd.DataFrame = field(default_factory=pd.DataFrame)
    """All that the source knows at admission, whether it is an input or not, in the order of
    `stays`. Text is categorical, with the same categories in every shard. `stay_number` counts a
    patient's stays from 1, those that the reader leaves out included."""
    later: tuple[str, ...] = ()
    """The source's columns that are learnt after admission, and so cannot choose stays."""
    simulated: bool = False
    notes: list[str] = field(default_factory=list)
    exclusions: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Events arrive among the measurements, whatever the reader, and are set apart here."""
        rows = self.measurements
        given = {*rows["variable"].cat.categories, *self.variables}
        if names := [name for name in EVENTS if name in given]:
            self.evidence = self.evidence | {
                name: rows[(rows["variable"] == name) & (rows["value"] != 0)] for name in names
            }
            inputs = rows["variable"].cat.categories.difference(names)
            rows = rows[~rows["variable"].isin(names)]
            self.measurements = rows.assign(variable=rows["variable"].cat.set_categories(inputs))
            self.variables = tuple(name for name in self.variables if name not in names)

    def has(self, name: str) -> bool:
        """Whether the source has this variable, as an input or as evidence."""
        if name in self.evidence or name in self.variables:
            return True
        return bool((self.measurements["variable"] == name).any())

    def charted(self, name: str) -> pd.DataFrame:
        """`stay`, `time` and `value` of a variable's usable entries, as labels should read them."""
        if name in self.evidence:
            return self.evidence[name].dropna(subset="time")
        rows = self.measurements[self.measurements["variable"] == name]
        rows, variable = rows[["stay", "time", "value"]].dropna(), HOURLY.get(name, Variable(name))
        time = rows["time"].to_numpy()
        outside = (time > self.times("death_time")[rows["stay"]]) | (variable.summed & (time < 0))
        return rows[variable.admits(rows["value"].to_numpy()) & ~outside]

    @property
    def admitted(self) -> np.ndarray:
        """[stay] the time of ICU admission: 0, unless the source starts its hours on the clock."""
        return np.nan_to_num(self.times("admitted"))

    def times(self, column: str) -> np.ndarray:
        """[stay] NaN where a stay, or the whole source, has no such time."""
        if column not in self.stays:
            return np.full(len(self.stays), np.nan)
        return self.stays[column].to_numpy(np.float64)
