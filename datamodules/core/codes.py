"""Numbers that stand for "not recorded", such as a sodium of -99 or a BMI of 0."""

import numpy as np

from datamodules.io.tables import Table

HIGH_CODES = (9, 99, 99.9, 777, 888, 997, 998, 999, 999.9, 7777, 8888, 9999, 99999, 999999)
LOW_CODES = (-7, -8, -9, -77, -88, -98, -99, -777, -888, -999, -9999, -99999)
FEWEST_DISTINCT = 10
"""With fewer values a column is a count or a grade, in which 0 and -1 are usual."""
MOST_ZEROS = 1 / 3
"""A larger share is a dose that many did not get."""


def refuse_missing_codes(table: Table, name: str, values: np.ndarray) -> None:
    if (code := _missing_code(values[~np.isnan(values)])) is None or table.dialect.trusts(name):
        return
    raise table.error(
        name,
        values == code,
        f"stands apart from all other values, like a code for missing ({(values == code).sum()} "
        f"cells). If it is one, set data.missing=[{f'{name}={code:g}'!r}]. If it is a true value, "
        f"set data.trust=[{name}].",
    )


def _is_measured(values: np.ndarray, spread: float) -> bool:
    """Measurements thin out towards their lowest. Fees and doses pile up on a few set amounts."""
    is_piled = np.unique(values, return_counts=True)[1].max() >= 0.15 * len(values)
    return bool(not is_piled or np.quantile(values, 0.1) - values.min() > 0.1 * spread)


def _missing_code(values: np.ndarray) -> float | None:
    """A usual code at either end of the values, beyond a gap that they would not leave."""
    if not len(values):
        return None
    low, high = values.min(), values.max()
    if high in HIGH_CODES and len(rest := values[~np.isin(values, HIGH_CODES + LOW_CODES)]):
        is_apart = high > 2 * rest.max() + np.ptp(rest) and np.ptp(rest) > 0
        # A long tail may end on any number, but seldom twice on the same.
        if is_apart and ((values == high).sum() > 1 + (high == 9) or high > 10 * rest.max()):
            return float(high)
    if low in LOW_CODES and len(rest := values[~np.isin(values, LOW_CODES)]):
        if rest.min() >= 0 and (low < -9 or (values == low).sum() > 1):
            return float(low)
        if rest.min() - low > 2 * np.ptp(rest) > 0:
            return float(low)
    if low in (0, -1) and len(np.unique(rest := values[values > low])) >= FEWEST_DISTINCT:
        count, spread = len(values) - len(rest), np.ptp(np.quantile(rest, [0.25, 0.75]))
        is_apart = rest.min() > spread * (1 if count > 1 else 3) and rest.min() != 1
        is_apart &= low < 0 or _is_measured(rest, spread)
        if is_apart and (low < 0 or count <= MOST_ZEROS * len(values)):
            return float(low)
    return None
