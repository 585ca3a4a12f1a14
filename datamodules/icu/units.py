"""Other units of the catalogue's variables, and noticing one that was not declared."""

import re

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.icu.catalogue import HOURLY, STATIC

KPA = {"kPa": 7.50062}
WEIGHT = {"lb": 0.453592}
# The factor that turns a value in that unit into the catalogue's.
FACTORS: dict[str, dict[str, float]] = {
    "creatinine": {"µmol/L": 1 / 88.42},
    "bilirubin": {"µmol/L": 1 / 17.1},
    "direct_bilirubin": {"µmol/L": 1 / 17.1},
    "pao2": KPA,
    "paco2": KPA,
    "etco2": KPA,
    "fio2": {"%": 0.01, "fraction": 1},
    "platelets": {"/µL": 0.001, "K/µL": 1, "10^3/µL": 1},
    "wbc": {"/µL": 0.001, "K/µL": 1, "10^3/µL": 1},
    "glucose": {"mmol/L": 18.016},
    "bun": {"mmol/L": 2.801},
    "lactate": {"mg/dL": 1 / 9.008},
    "hemoglobin": {"g/L": 0.1, "mmol/L": 1.611},
    "hematocrit": {"fraction": 100},
    "albumin": {"g/L": 0.1},
    "calcium": {"mmol/L": 4.008},
    "magnesium": {"mmol/L": 2.431},
    "phosphate": {"mmol/L": 3.097},
    "cholesterol": {"mmol/L": 38.67},
    "fibrinogen": {"g/L": 100},
    "crp": {"mg/dL": 10},
    "troponin_i": {"ng/L": 0.001, "ng/mL": 1},
    "troponin_t": {"ng/L": 0.001, "ng/mL": 1},
    "temperature": {"°F": 5 / 9},
    "urine": {"L": 1000},
    "weight": WEIGHT,
    "admission_weight": WEIGHT,
    "height": {"m": 100, "in": 2.54},
}
# A cohort's median lies here. It catches units whose values are possible for a single patient.
MEDIANS = {
    "bilirubin": (0.1, 5), "lactate": (0.5, 8), "magnesium": (1.3, 4), "norepinephrine": (0, 1.5),
    "epinephrine": (0, 1.5), "urine": (3, 5000), "glucose": (40, 500),
}  # fmt: skip
FEWEST_VALUES, FEWEST_STAYS = 5, 30


def _spelling(unit: str) -> str:
    plain = re.sub(r"[\s°×*x]|^deg", "", unit.casefold().replace("⁹", "^9"))
    return re.sub(r"^(μ|mc)|(?<=/)(μ|mc)", "u", plain).replace("meq", "mmol").replace("iu", "u")


def convert(name: str, unit: str | None, values: np.ndarray) -> np.ndarray:
    variable = (HOURLY | STATIC).get(name)
    if not unit or variable is None or _spelling(unit) == _spelling(variable.unit):
        return values
    for known, factor in FACTORS.get(name, {}).items():
        if _spelling(known) == _spelling(unit):
            return (values - 32 * (known == "°F")) * factor
    options = ", ".join(filter(None, [variable.unit, *FACTORS.get(name, ())]))
    raise InputError(f"'{name}' cannot be converted from '{unit}'. Give it in one of: {options}.")


def as_fractions(measurements: pd.DataFrame) -> pd.DataFrame:
    """FiO2 is charted both ways, often in one file, and the two ranges do not overlap."""
    percent = (measurements["variable"] == "fio2") & measurements["value"].between(20, 100)
    return measurements.assign(value=measurements["value"] / np.where(percent, 100, 1))


def check(name: str, values: np.ndarray, stays: int) -> None:
    """Dropping only the values that are out of range would leave the rest to corrupt SOFA."""
    variable, values = (HOURLY | STATIC).get(name), values[~np.isnan(values)]
    if variable is None or len(values) < FEWEST_VALUES:
        return
    low, high = MEDIANS.get(name, (-np.inf, np.inf)) if stays >= FEWEST_STAYS else (-np.inf, np.inf)

    def fits(converted: np.ndarray) -> bool:
        return bool(
            variable.admits(converted).mean() >= 0.5 and low <= np.median(converted) <= high
        )

    if not fits(values):
        likely = next(
            (unit for unit in FACTORS.get(name, ()) if fits(convert(name, unit, values))), None
        )
        fix = (
            f"They look like {likely}: give that as its unit in data.mapping."
            if likely
            else "Convert them."
        )
        raise InputError(
            f"The values of '{name}' (median {np.median(values):g}) do not fit its unit, "
            f"{variable.unit or 'none'} ({variable.low:g} to {variable.high:g}). {fix}"
        )


def check_all(measurements: pd.DataFrame) -> None:
    values, stays = (measurements[key].to_numpy() for key in ("value", "stay"))
    for name, rows in measurements.groupby("variable", observed=True).indices.items():
        check(str(name), values[rows], len(pd.unique(stays[rows])))
