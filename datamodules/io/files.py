"""The one table reader: a file in any format, or a DataFrame, as people really save them."""

import csv
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.io.binary import (
    STATISTICAL,
    WORKBOOKS,
    read_parquet,
    read_statistical,
    read_workbook,
)
from datamodules.io.headers import below_header
from datamodules.io.tables import Dialect, Table
from datamodules.io.text import read_text
from datamodules.io.unpacking import check_packed

SUFFIXES = (".csv", ".tsv", ".data", ".arff", ".parquet", *WORKBOOKS, *STATISTICAL)
"""By which a table is found in a folder. A file of any other name is read as text."""


def read_table(source: str | Path | pd.DataFrame, dialect: Dialect | None = None) -> Table:
    dialect = dialect or Dialect()
    if isinstance(source, pd.DataFrame):
        return named(Table("The DataFrame", source, dialect), numbered=False)
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    suffix = path.suffix.lower()
    try:
        check_packed(path)
        if suffix in (".parquet", *STATISTICAL):
            frame = read_parquet(path) if suffix == ".parquet" else read_statistical(path)
            return named(Table(str(path), frame, dialect), numbered=False)
        if suffix in WORKBOOKS:
            grid, separator = read_workbook(path, dialect.sheet), ","
        else:
            grid, separator = read_text(path, dialect.encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not text in the encoding {dialect.encoding}. Save it as UTF-8, or set "
            "data.encoding (cp1252 for Excel's CSV, utf-16 for its Unicode text)."
        ) from error
    except (OSError, ValueError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path} cannot be read as a table: {reason}") from error
    return named(below_header(Table(str(path), grid, dialect, separator)), numbered=True)


def named(table: Table, numbered: bool) -> Table:
    """Fold the names of the columns, and number the rows unless they are `numbered`."""
    frame = table.frame
    if not numbered:
        frame = _with_index(frame).set_axis(pd.RangeIndex(1, len(frame) + 1))
        if not (filled := filled_rows(frame)).all():
            frame, table.left_out = frame[filled], {"empty rows": int((~filled).sum())}
    table.written = {fold_name(name): str(name).strip() for name in frame.columns}
    table.frame = frame.set_axis([fold_name(name) for name in frame.columns], axis=1)
    if (twice := table.frame.columns.duplicated()).any():
        name = table.frame.columns[twice][0]
        raise InputError(f"{table.name} has two columns named '{name}'. Rename or delete one.")
    if table.frame.empty:
        raise InputError(f"{table.name} has no rows below a header.")
    return table


def filled_rows(frame: pd.DataFrame) -> np.ndarray:
    """[row] those of a DataFrame that are read: all with anything in them."""
    filled = np.zeros(len(frame), dtype=bool)
    for _, cells in _with_index(frame).items():
        filled |= (cells.notna() & ~cells.isin([""])).to_numpy(bool)
        if filled.all():
            break
    return filled


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """An index with a name is one of the columns."""
    unlisted = [name for name in frame.index.names if name and name not in frame.columns]
    return frame.reset_index(unlisted) if unlisted else frame
