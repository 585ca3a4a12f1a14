"""Dates as people spell them. One column has one order of day and month."""

import numpy as np
import pandas as pd

NUMERIC = r"^(\d{1,2})([-/.])(\d{1,2})[-/.](\d{4}|\d{2})(?!\d)"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    r"^(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}"
    rf"|\d{{1,2}}\.?[- ]{MONTH}[- ]\d{{2,4}}|{MONTH} \d{{1,2}},? \d{{4}})([T ,]|$)"
)


def either_way(words: pd.Series) -> pd.Series:
    """The dates whose meaning depends on the order."""
    parts = words.str.extract(NUMERIC)
    return parts[0].notna() & (parts[0].astype(float) != parts[2].astype(float))


def order(words: pd.Series) -> str | None:
    """The order that the dates themselves prove, or None if they leave it open."""
    parts = words.str.extract(NUMERIC)
    if (parts[2].astype(float) > 12).any():
        return "mdy"
    proven = (parts[0].astype(float) > 12).any() or (parts[1] == ".").any()
    return "dmy" if proven or not either_way(words).any() else None


def seconds(words: pd.Series, order: str) -> np.ndarray:
    """Since 1970, and NaN for what is no date in that order."""
    day, month = (r"\1", r"\3") if order == "dmy" else (r"\3", r"\1")
    short = words.str.extract(NUMERIC)[3].str.len() == 2
    iso = words.str.replace(NUMERIC, rf"\4-{month}-{day}", regex=True)
    iso = iso.mask(short, iso.str[:2].gt("68").map({True: "19", False: "20"}) + iso)
    whole = iso.where(iso.str.match(DATE) | iso.str.match(r"\d{8}(T|$)"))
    parsed = pd.to_datetime(whole, format="ISO8601", utc=True, errors="coerce")
    # Other spellings are parsed one by one. The parser would swap an impossible month and day.
    other = parsed.isna() & whole.notna() & ~whole.str.match(r"\d{4}\D(1[3-9]|[2-9]\d)")
    since = (parsed - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    if other.any():
        rest = pd.to_datetime(whole[other], format="mixed", utc=True, errors="coerce")
        since[other] = (rest - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return since.to_numpy(np.float64)
