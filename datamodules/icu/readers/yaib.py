"""A cohort folder of YAIB (van de Water et al. 2024): an hourly grid, the stays, and labels."""

from pathlib import Path

import pandas as pd

from datamodules.icu.catalogue import HOURLY
from datamodules.io.files import read_table

MAPPING = "eicu_demo"
"""It translates ricu's names, which every YAIB source has."""
UNITS = {name: variable.unit for name, variable in HOURLY.items() if variable.unit}
"""ricu has converted the values already, and its units are the catalogue's."""
TASKS = {
    "mortality24": ("death in the ICU", ""),
    "aki": ("acute kidney injury, by YAIB's label", ""),
    "sepsis": ("sepsis, by YAIB's label", ""),
    "kidney_function": ("creatinine on the second day", "mg/dL"),
    "los": ("remaining ICU stay, up to a week", "h"),
}
"""The outcome and its unit, by the name of the folder above."""
MARGIN_HOURS = 6
"""An hourly label is on from so long before the onset until so long after it."""


def find_files(path: Path) -> list[Path]:
    """The measurements and the stays, if `path` is such a folder."""
    files = [path / "dyn.parquet", path / "sta.parquet"]
    return files if all(file.is_file() for file in files) else []


def labels_in(path: Path) -> Path | None:
    """The file of labels, if `path` is such a folder or that file."""
    file = path if path.name == "outc.parquet" else path / "outc.parquet"
    return file if file.is_file() and find_files(file.parent) else None


def hours(folder: Path) -> int:
    """How many hours a label with no time is predicted from: rows 0 to 24 make 25."""
    return int(read_table(find_files(folder)[0]).hours("time").max()) + 1


def past_the_onset(rows: pd.DataFrame) -> list[str]:
    """A note, if the positive hours of `stay`, `time` and `value` form YAIB's window."""
    positive = rows[rows["value"] == 1].groupby("stay", observed=True)["time"]
    since = positive.transform("first").rsub(positive.obj)
    if since.empty or since.max() != 2 * MARGIN_HOURS:
        return []
    return [
        f"These labels run past the onset: they stay on until {MARGIN_HOURS} h after it, and "
        f"{(since >= MARGIN_HOURS).sum():,} of the {len(since):,} positive hours are at or after "
        "it. The scores therefore mix forecasting with recognising what has already happened."
    ]
