"""Units as laboratories and UCUM spell them, and conversion between them.

A unit is read as a scale and its dimensions. Moles become grams by a substance's molar mass,
equivalents become moles by its charge, and a dose becomes one per kilogram by the patient's weight.
"""

import re
from collections import Counter
from functools import cache
from math import isclose
from typing import NamedTuple

import numpy as np

from datamodules.core.errors import InputError
from datamodules.icu.catalogue import HOURLY, STATIC

PREFIXES = {"": 1, "k": 1e3, "d": 0.1, "c": 0.01, "m": 1e-3, "u": 1e-6, "mc": 1e-6, "n": 1e-9}
PREFIXES |= {"p": 1e-12, "f": 1e-15, "kilo": 1e3, "centi": 0.01, "milli": 1e-3, "micro": 1e-6}
# Dimension -> spellings -> scale. The first group of each dimension takes the prefixes.
SPELLINGS: dict[str, dict[str, float]] = {
    "mass": {"g gm gram grams": 1, "lb lbs lb_av pounds": 453.592, "kgs": 1000},
    "amount": {"mol mole": 1},
    "charge": {"eq val": 1},
    "volume": {"l litre liter litres liters": 1, "cc": 1e-3, "mm3 cumm cmm": 1e-6, "um3": 1e-15},
    "length": {"m metre meter metres meters": 1, "in in_i inch inches": 0.0254},
    "activity": {"u iu ui unit units": 1, "ukat": 60},
    "pressure": {"pa": 0.00750062, "mmhg torr": 1, "cmh2o cmh20": 0.735559, "mbar": 0.750062},
    "time": {
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "mo month months": 2629800,
        "a y yr yrs year years": 31557600,
    },
    "": {"cells": 1, "fraction ratio": 1, "% percent": 0.01, "k thou thousand": 1000},
}
ATOMS = {
    prefix + spelling: (scale * size, dimension)
    for dimension, groups in SPELLINGS.items()
    for position, (spellings, scale) in enumerate(groups.items())
    for spelling in spellings.split()
    for prefix, size in (PREFIXES.items() if position == 0 else [("", 1)])
} | {"": (1, "")}
ABBREVIATIONS = {"lpm": "l/min", "mg%": "mg/dl", "g%": "g/dl", "vol%": "%"}
GRAMS_PER_MOLE = {
    "creatinine": 1e4 / 88.42, "bilirubin": 1e4 / 17.1, "direct_bilirubin": 1e4 / 17.1,
    "glucose": 180.16, "bun": 28.01, "lactate": 90.08, "hemoglobin": 16110, "albumin": 66500,
    "calcium": 40.08, "ionized_calcium": 40.08, "magnesium": 24.31, "phosphate": 30.97,
    "cholesterol": 386.7,
}  # fmt: skip
CHARGES = dict.fromkeys(("calcium", "ionized_calcium", "magnesium"), 2) | dict.fromkeys(
    ("sodium", "potassium", "chloride", "bicarbonate", "lactate", "anion_gap", "base_excess"), 1
)
SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻μ×·", "0123456789-ux.")


class Conversion(NamedTuple):
    factor: float = 1
    zero: float = 0
    by_weight: bool = False
    """The result is still to be divided by the patient's weight in kg."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values - self.zero) * self.factor


def unit_of(name: str) -> str:
    variable = HOURLY.get(name) or STATIC.get(name)
    return variable.unit if variable else ""


@cache
def conversion(name: str, unit: str, to: str | None = None) -> Conversion | None:
    """From `unit` to the catalogue's, or `to` another. None if there is no such conversion."""
    goal, unit = _plain(unit_of(name) if to is None else to), _plain(unit)
    if unit == goal or (not goal and name != "fio2"):  # Scores, flags and pH have no other unit.
        return Conversion()
    if goal == "c":
        scales = {"c": Conversion(), "f": Conversion(5 / 9, 32), "k": Conversion(1, 273.15)}
        return scales.get(unit[0]) if re.fullmatch("c|cel(sius)?|f(ahrenheit)?|k", unit) else None
    if goal == "x10^9/l" and unit == "g/l":  # Giga, for cells.
        return Conversion()
    given, wanted = _parse(name, unit), _parse(name, goal)
    if given is None or wanted is None:
        # Beats and breaths go by many names, and all are counted by the minute.
        return Conversion() if goal == "/min" else None
    factor, left = given[0] / wanted[0], given[1]
    left.subtract(wanted[1])
    differs = {dimension: power for dimension, power in left.items() if dimension and power}
    if differs == {"mass": 1} and "/kg/" in goal:
        return Conversion(factor / 1000, by_weight=True)
    return None if differs else Conversion(1 if isclose(factor, 1) else factor)


def required(name: str, unit: str, to: str | None = None) -> Conversion:
    if (found := conversion(name, unit, to)) is None:
        respell = f", or if that is another spelling, set data.units.{name} to its unit"
        raise InputError(
            f"'{name}' cannot be converted from '{unit}' to {to or unit_of(name) or 'a fraction'}. "
            f"Convert it{'' if to else respell}."
        )
    return found


def _plain(unit: str) -> str:
    plain = re.sub("10(?=[⁰¹²³⁴⁵⁶⁷⁸⁹])", "10^", unit.casefold()).translate(SUPERSCRIPTS)
    plain = re.sub(r"\bper\b", "/", plain)
    plain = re.sub(r"[. ]([a-z]+)\^?-1", r"/\1", plain)
    plain = re.sub(r"\{.*?\}|deg(rees?)?\.?|[\s°º\[\]()]|\.$", "", plain)
    return ABBREVIATIONS.get(plain, plain)


def _parse(name: str, unit: str) -> tuple[float, Counter[str]] | None:
    scale, dimensions = 1.0, Counter[str]()
    for position, part in enumerate(unit.split("/")):
        found = re.fullmatch(r"[x*]?(?:10(?:\^|\*\*?|e)(\d\d?)|([1-9]\d*))?(.*)", part)
        if found is None or found[3] not in ATOMS:
            return None
        size, dimension = ATOMS[found[3]]
        size *= 10 ** int(found[1] or 0) * int(found[2] or 1)
        if dimension == "charge" and name in CHARGES:
            size, dimension = size / CHARGES[name], "amount"
        if dimension == "amount" and name in GRAMS_PER_MOLE:
            size, dimension = size * GRAMS_PER_MOLE[name], "mass"
        power = -1 if position else 1
        scale *= size**power
        dimensions[dimension] += power
    return scale, dimensions
