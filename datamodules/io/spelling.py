"""The many ways that people spell a number, a category, or the lack of either."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from datamodules.core.names import fold_name

DASHES = {"-", "--", "–", "—"}
MISSING = {"", "na", "n/a", "nan", "null", "?", ".", "#n/a", "<na>", *DASHES}
FLAGS = {"yes": 1.0, "true": 1.0, "y": 1.0, "no": 0.0, "false": 0.0, "n": 0.0}
NUMBER = r"[-+−]?[\d.,'’\s]*\d[\d.,]*(?:[eE][-+]?\d+)?"
LIMIT = r"^[<>≤≥]=?\s*(?=[\d.,]+$)"
WITH_UNIT = (
    rf"^([$€£¥]\s?)?({NUMBER})"
    r"(\s?[%$€£¥°]\w?|\s[^\W\d]+(?:/\S+)?|\s?[^\W\d]*/[^\W\d]\S*|[a-zµμ]{2,}|mmHg|kPa)?$"
)
PLUS = re.compile(r"\d?\++|\+\d|\+/?-|±|pos(itive)?", re.IGNORECASE)
"""Beside one of these, a dash is a negative result."""
HETEROZYGOUS = re.compile(r"(?=.*([A-Z]/?[a-z]|[a-z]/?[A-Z]))(?i:(([a-z])/?\3)+)")
"""Such as Aa, beside which AA and aa are two more genotypes."""


def cell_text(cell: object) -> str:
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()


def without_unit(words: pd.Series) -> tuple[pd.Series, str]:
    """Take off the commonest unit, as in "12 mg" or "$5". A cell with another stays no number."""
    marked = words[words.str.contains(r"[^-+\d.,\s]") & words.str.contains(r"\d")]
    if marked.empty:
        return words, ""
    parts = marked.str.extract(WITH_UNIT).dropna(subset=1).fillna("")
    units = parts[0].str.strip() + parts[2].str.strip()
    if units.empty or 2 * (units == (unit := units.mode()[0])).sum() <= (words != "").sum():
        return words, ""
    return parts[1][units == unit].reindex(words.index).fillna(words), unit


def parse_numbers(words: pd.Series, decimal: str) -> pd.Series:
    """The numbers that these words spell with this decimal mark, and NaN for the others."""
    group = "," if decimal == "." else "."
    whole = rf"(\d*|[1-9]\d{{0,2}}(\{group}\d{{3}})+)"
    valid = words.str.fullmatch(rf"[-+]?{whole}(\{decimal}\d*)?([eE][-+]?\d+)?")
    plain = words.where(valid).str.replace(group, "").str.replace(decimal, ".")
    return pd.to_numeric(plain, errors="coerce").astype(np.float64)


def category_keys(words: Sequence[str], known: Collection[str] = ()) -> list[str]:
    """What each word shares with its other spellings, among these and the `known` ones."""
    cased = {fold_name(word) for word in (*words, *known) if HETEROZYGOUS.fullmatch(word)}
    return [word if (key := fold_name(word)) in cased else key for word in words]


def positions_among(known: Sequence[str], words: Sequence[str]) -> np.ndarray:
    """[word] the known category that it spells, or -1."""
    position = {key: code for code, key in enumerate(category_keys(known))}
    return np.array([position.get(key, -1) for key in category_keys(words, known)], dtype=np.int64)
