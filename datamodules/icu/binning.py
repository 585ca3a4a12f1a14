"""Measurements -> one row for each hour of each stay.

Hour h covers the times in (h, h + 1], so its row holds just what was known at its end. Hour 0
also takes what was measured at admission or in the day before.
"""

from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd

from datamodules.icu import sofa
from datamodules.icu.catalogue import GCS_PARTS, HOURLY, Variable

BEFORE_ADMISSION_HOURS = 24
LONGEST_STAY_HOURS = 24 * 365 * 2
LONGEST_SILENCE_HOURS = 24 * 30
"""Nobody lies in an ICU unmeasured for longer, so what follows such a gap is misdated."""
GAS_PARTS = ("pao2", "fio2", "ventilated")

# Each blood gas is paired with the latest FiO2 and ventilation status at or before it.
GASES = """
with setting as (
    select stay, variable, time, max(value) as value from measured
    where variable in ($fio2, $ventilated) group by all
)
select gas.stay, gas.hour, min(gas.value / fio2.value) as pf_ratio,
       min(gas.value / fio2.value)
           filter (vent.value > 0 and gas.time - vent.time <= $vent_hours) as pf_ventilated
from (from measured where variable = $pao2) as gas
asof join (from setting where variable = $fio2) as fio2
    on gas.stay = fio2.stay and gas.time >= fio2.time
asof left join (from setting where variable = $ventilated) as vent
    on gas.stay = vent.stay and gas.time >= vent.time
where gas.time - fio2.time <= $fio2_hours
group by all
"""
# A total counts only where all three parts were charted together.
COMAS = """
with part as (
    select stay, hour, time, min(value) as value from measured
    where list_contains(?, variable) group by stay, hour, time, variable
)
select stay, hour, min(total) as gcs
from (
    select stay, hour, sum(value) as total from part group by stay, hour, time having count(*) = 3
)
group by all
"""


class Grid(NamedTuple):
    series: np.ndarray
    """[row, variable]"""
    scores: np.ndarray
    """The SOFA scores of each hour alone, from `sofa.hourly_scores`."""


def clean(
    measurements: pd.DataFrame,
    ends: np.ndarray,
    exclusions: dict[str, int],
    catalogue: dict[str, Variable] = HOURLY,
) -> pd.DataFrame:
    """Drop and count what cannot be used, and give each measurement its hour.

    `ends` has each stay's death or discharge, or NaN.
    """
    stay, time, value = (measurements[key].to_numpy() for key in ("stay", "time", "value"))
    keep = np.ones(len(value), dtype=bool)

    def drop(cause: str, rows: np.ndarray) -> None:
        exclusions[cause] = exclusions.get(cause, 0) + int(np.count_nonzero(keep[rows]))
        keep[rows] = False

    drop("measurements with no value", np.isnan(value))
    early = time < -BEFORE_ADMISSION_HOURS
    for name, rows in measurements.groupby("variable", observed=True).indices.items():
        variable = catalogue.get(str(name), Variable(str(name)))
        drop(f"implausible values of {name}", rows[~variable.admits(value[rows])])
        if variable.summed:
            early[rows] = time[rows] < 0
    drop("measurements from too long before admission", early)
    drop("measurements after death or discharge", time > ends[stay])
    drop("measurements dated long after the rest of their stay", after_silence(stay, time))
    return measurements[keep].assign(hour=hours_until(time[keep]) - 1)


def after_silence(stay: np.ndarray, time: np.ndarray) -> np.ndarray:
    """[row] those that follow too long a gap, counted from admission."""
    late = np.zeros(len(time), dtype=bool)
    rows = np.flatnonzero(np.isin(stay, stay[time > LONGEST_SILENCE_HOURS]))
    late[rows] = spells(stay[rows], time[rows].clip(0)) > 0
    return late


def spells(stay: np.ndarray, time: np.ndarray) -> np.ndarray:
    """[row] how many overlong gaps lie before it in its stay."""
    order = np.lexsort((time, stay))
    gaps = pd.Series(time[order], order).groupby(stay[order]).diff() > LONGEST_SILENCE_HOURS
    return gaps.groupby(stay[order]).cumsum().sort_index().to_numpy()


def hours_until(time: np.ndarray) -> np.ndarray:
    """How many hours it takes to cover each time."""
    return np.maximum(np.ceil(time), 1).astype(np.int64)


def bin_hours(
    measurements: pd.DataFrame,
    names: list[str],
    offsets: np.ndarray,
    catalogue: dict[str, Variable] = HOURLY,
) -> Grid:
    """`measurements` come from `clean`, and lie inside the hours that `offsets` allot."""
    rows = int(offsets[-1])
    codes = measurements["variable"].cat.set_categories(names).cat.codes.to_numpy()
    code = {name: i for i, name in enumerate(names)}
    with duckdb.connect() as database:
        database.execute("set enable_progress_bar = false")
        paired = np.isin(codes, [code.get(name, -1) for name in (*GAS_PARTS, *GCS_PARTS)])
        database.register("measured", measurements[paired].assign(variable=codes[paired]))
        settings = {name: code.get(name, -1) for name in GAS_PARTS}
        valid = {"fio2_hours": sofa.FIO2_VALID_HOURS, "vent_hours": sofa.VENTILATION_VALID_HOURS}
        gases = database.execute(GASES, settings | valid).df()
        comas = database.execute(COMAS, [[code.get(name, -1) for name in GCS_PARTS]]).df()

    def column(at: np.ndarray, values: np.ndarray) -> np.ndarray:
        filled = np.full(rows, np.nan, dtype=np.float32)
        filled[at] = values
        return filled

    gas_row = offsets[gases["stay"]] + gases["hour"].to_numpy()
    worst = {name: column(gas_row, gases[name].to_numpy()) for name in gases.columns[2:]}
    worse = {c.quantity: np.fmin if c.compare == "<" else np.fmax for c in sofa.CRITERIA}
    row, value = (
        offsets[measurements["stay"]] + measurements["hour"].to_numpy(),
        measurements["value"].to_numpy(),
    )
    series = np.full((rows, len(names)), np.nan, dtype=np.float32)
    for position, name in enumerate(names):
        own = np.flatnonzero(codes == position)
        total, count = np.bincount(row[own], value[own])[row[own]], np.bincount(row[own])[row[own]]
        series[row[own], position] = (
            total if name in catalogue and catalogue[name].summed else total / count
        )
        if name in worse:
            worst[name] = np.full(rows, np.nan, dtype=np.float32)
            worse[name].at(worst[name], row[own], value[own].astype(np.float32))
    if "gcs" not in code and set(GCS_PARTS) <= set(code):
        worst["gcs"] = column(
            offsets[comas["stay"]] + comas["hour"].to_numpy(), comas["gcs"].to_numpy()
        )
    if "urine" in code:
        hour = np.arange(rows) - np.repeat(offsets[:-1], np.diff(offsets))
        worst["urine_per_day"] = sofa.urine_per_day(series[:, code["urine"]], hour)
    return Grid(series, sofa.hourly_scores(worst, rows))
