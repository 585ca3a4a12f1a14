"""Units that are written in a table's cells, and the conversions that need no chemistry."""

import re
import unicodedata

import numpy as np

from datamodules.core.names import words

PREFIXES = {"k": 1e3, "": 1, "d": 0.1, "c": 0.01, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
SIZES: dict[str, tuple[str, float]] = {
    **{
        prefix + base: (base, size)
        for base in ("g", "m", "l", "mol", "eq", "u", "pa")
        for prefix, size in PREFIXES.items()
    },
    "lb": ("g", 453.59237),
    "oz": ("g", 28.349523125),
    "in": ("m", 0.0254),
    "ft": ("m", 0.3048),
    "mmhg": ("pa", 133.322387),
    "s": ("s", 1),
    "min": ("s", 60),
    "h": ("s", 3600),
    "day": ("s", 86400),
    "week": ("s", 7 * 86400),
    "month": ("s", 365.25 / 12 * 86400),
    "year": ("s", 365.25 * 86400),
}
"""Each unit's dimension, and its size in that dimension's base unit."""
SPELLINGS = {
    "lbs": "lb", "pounds": "lb", "kgs": "kg", "inch": "in", "inches": "in", "mcg": "ug", "iu": "u",
    "sec": "s", "hr": "h", "hours": "h", "d": "day", "days": "day", "weeks": "week",
    "months": "month", "y": "year", "yr": "year", "yrs": "year", "years": "year", "percent": "%",
    "degc": "c", "degf": "f", "cel": "c",
}  # fmt: skip
CONFUSABLE = {"kg": "lb", "lb": "kg", "cm": "in", "in": "cm"}
"""So near in size that one patient's value may be plausible in both."""


def canonical(unit: str) -> str:
    plain = unicodedata.normalize("NFKC", unit).lower().replace("μ", "u")
    parts = re.sub(r"[\s°\[\]]", "", plain).split("/")
    return "/".join(SPELLINGS.get(part, part) for part in parts)


def convert(values: np.ndarray, unit: str, wanted: str) -> np.ndarray | None:
    """The values in the `wanted` unit, or None if it measures something else or is unknown."""
    pair = canonical(unit), canonical(wanted)
    if pair == ("f", "c"):
        return (values - 32) / 1.8
    if pair == ("c", "f"):
        return values * 1.8 + 32
    have, want = ([SIZES.get(part, (part, 1)) for part in each.split("/")] for each in pair)
    if [dimension for dimension, _ in have] != [dimension for dimension, _ in want]:
        return None
    ratios = [own / other for (_, own), (_, other) in zip(have, want, strict=True)]
    return values * (ratios[0] / float(np.prod(ratios[1:])))


def unit_in_name(name: str) -> str:
    """As in `weight_kg` or `Height (cm)`."""
    last = canonical("".join(words(name)[1:][-1:]))
    return last if last in CONFUSABLE and "/" not in name and "per" not in words(name) else ""
