"""Noticing values that are not in the unit in which they are being read.

Dropping only those that are out of range would leave the rest to corrupt SOFA and the model.
"""

from math import inf
from typing import NamedTuple

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.icu import units
from datamodules.icu.catalogue import HOURLY, STATIC, Variable


class Habit(NamedTuple):
    others: tuple[str, ...]
    """The other units in which a variable is customarily charted."""
    low: float = -inf
    high: float = inf
    """A median from `low` to `high` speaks for the catalogue's unit and against the others."""


HABITS = {
    "creatinine": Habit(("µmol/L",), 0.1, 20),
    "bilirubin": Habit(("µmol/L",), 0.1, 3),
    "direct_bilirubin": Habit(("µmol/L",), 0.05, 3),
    "pao2": Habit(("kPa",), 29, 450),
    "paco2": Habit(("kPa",), 15, 120),
    "etco2": Habit(("kPa",), 10, 80),
    "platelets": Habit(("/µL",)),
    "wbc": Habit(("/µL",)),
    "glucose": Habit(("mmol/L", "g/L"), 35, 1000),
    "bun": Habit(("mmol/L",)),
    "lactate": Habit(("mg/dL",), 0.4, 7),
    "hemoglobin": Habit(("g/L", "mmol/L"), 7),
    "hematocrit": Habit(("fraction",)),
    "albumin": Habit(("g/L",)),
    "calcium": Habit(("mmol/L", "mEq/L"), 5.5, 15),
    "ionized_calcium": Habit(("mg/dL", "mEq/L"), 0.7, 1.8),
    "magnesium": Habit(("mmol/L",), 1.3, 4),
    "phosphate": Habit(("mmol/L",), 1.6, 9),
    "cholesterol": Habit(("mmol/L",)),
    "fibrinogen": Habit(("g/L",)),
    "troponin_i": Habit(("ng/L",), 0, 15),
    "troponin_t": Habit(("ng/L",), 0, 5),
    "temperature": Habit(("°F",)),
    "urine": Habit(("L",), 3),
    "norepinephrine": Habit(("µg/min",), 0.005, 1),
    "epinephrine": Habit(("µg/min",), 0.005, 1),
    "phenylephrine": Habit(("µg/min",), 0.1, 10),
    "vasopressin": Habit(("units/min",), 0.2),
    "weight": Habit(("lb",), 30, 130),
    "admission_weight": Habit(("lb",), 30, 130),
    "height": Habit(("m", "in")),
}
USUAL_WEIGHT = 80
FEWEST_VALUES = 5
STRAY_STAYS = 0.05
"""If more of the stays fit only another unit, they are a second site and no typing errors."""


def check(
    name: str, given: np.ndarray, stay: np.ndarray, unit: str | None, beside_values: bool = False
) -> None:
    """`unit` is that of the `given` values: None if nothing says it, so that it is assumed.

    One that is not written `beside_values` may have been meant for another file.
    """
    variable, known = (HOURLY | STATIC).get(name), ~np.isnan(given)
    if variable is None or not known.any():
        return
    given, stay, habit = given[known], stay[known], HABITS.get(name, Habit(()))

    def read(unit: str, numbers: np.ndarray = given) -> np.ndarray:
        convert = units.required(name, unit)
        return convert(numbers) / (USUAL_WEIGHT if convert.by_weight else 1)

    values, taken = read(unit) if unit else given, unit or variable.unit
    fits = variable.admits(values)
    # Zero is the same in every unit.
    medians = pd.Series(given[given != 0]).groupby(stay[given != 0]).median()
    middle = float(medians.median())

    def is_usual(unit: str) -> bool:
        value = read(unit, np.array(middle))
        return bool(variable.admits(value) and habit.low <= value <= habit.high)

    others = habit.others if unit is None else (variable.unit,)
    for other in others if habit.others and not beside_values else ():
        strays = not fits.all() and (
            pd.Series(~fits & variable.admits(read(other))).groupby(stay).all().mean() > STRAY_STAYS
        )
        if strays or (is_usual(other) and not is_usual(taken)):
            confirm = "in a column 'unit'" if unit else f"with data.units.{name}={taken}"
            raise InputError(
                f"The values of '{name}' (median {middle:g}) are read as {taken}, but "
                f"{'those of whole stays ' * bool(strays)}look like {other}. If all are, set "
                f"data.units.{name}={other}. If they are {taken}, say so {confirm}."
                + " For a mixture, add a column 'unit'."
                * bool(strays and not unit)
            )
    if len(values) >= FEWEST_VALUES and fits.mean() < 0.5:
        raise InputError(
            f"The values of '{name}' (median {np.median(given):g}) do not fit its unit, "
            f"{taken or 'none'}: {variable.low:g} to {variable.high:g} {variable.unit} is "
            f"plausible. Convert them, or set data.units.{name}."
        )


def check_range(name: str, variable: Variable, values: np.ndarray) -> None:
    """For a variable of the user's own, of which no customary units are known."""
    if len(values) >= FEWEST_VALUES and variable.admits(values).mean() < 0.5:
        raise InputError(
            f"Most values of '{name}' (median {np.median(values):g}) lie outside its range, "
            f"{variable.low:g} to {variable.high:g}. Correct its range or unit in data.mapping."
        )
