"""The one table reader: CSV, TSV, Parquet, xlsx or a DataFrame, as people really save them."""

import csv
import gzip
import re
import zipfile
import zlib
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.io.tables import Dialect, Table, cell_text, parse_numbers
from datamodules.io.unpacking import check_packed

SEPARATORS = ",;\t|"
HEAD_LINES = 200
SUMMARY = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)


def read_table(source: str | Path | pd.DataFrame, dialect: Dialect | None = None) -> Table:
    dialect = dialect or Dialect()
    if isinstance(source, pd.DataFrame):
        return named(Table("The DataFrame", source, dialect), numbered=False)
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        check_packed(path)
        if path.suffix.lower() == ".parquet":
            return named(Table(str(path), _read_parquet(path), dialect), numbered=False)
        if path.suffix.lower() == ".xlsx":
            grid, separator = _read_workbook(path, dialect.sheet), ","
        else:
            grid, separator = _read_text(path, dialect.encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not text in the encoding {dialect.encoding}. Save it as UTF-8, or set "
            "data.encoding (cp1252 for Excel's CSV, utf-16 for its Unicode text)."
        ) from error
    except (OSError, ValueError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path} cannot be read as a table: {reason}") from error
    return named(
        Table(str(path), _below_header(grid, path, dialect.names), dialect, separator),
        numbered=True,
    )


def _read_text(path: Path, encoding: str) -> tuple[pd.DataFrame, str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding) as stream:
        head = list(islice(stream, HEAD_LINES))
        if any("\0" in line for line in head):
            raise UnicodeError
        widths = {
            mark: [len(row) for row in csv.reader(head, delimiter=mark)] for mark in SEPARATORS
        }

        def regularity(mark: str) -> tuple[int, int]:
            counted = Counter(width for width in widths[mark] if width > 1)
            return max(((count, width) for width, count in counted.items()), default=(0, 0))

        separator = max(SEPARATORS, key=regularity)
        stream.seek(0)
        grid = pd.read_csv(
            stream,
            sep=separator,
            names=range(max([1, *widths[separator]])),
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    return grid, separator


def _read_parquet(path: Path) -> pd.DataFrame:
    """Text is held once for each distinct value: long tables repeat few names very often."""
    from pyarrow import parquet

    text = [f.name for f in parquet.read_schema(path) if str(f.type).endswith("string")]
    with parquet.ParquetFile(path, read_dictionary=text) as file:
        return file.read().to_pandas(split_blocks=True, self_destruct=True)


def _read_workbook(path: Path, sheet: str | None) -> pd.DataFrame:
    """By default the first sheet, if it is the largest and no other goes on with its columns."""
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    if sheet is None:
        first, *others = [each for each in sheets.values() if each.size] or [pd.DataFrame([""])]
        if not any(o.size > first.size or o.iloc[0].equals(first.iloc[0]) for o in others):
            return first.map(cell_text).astype("str")
    if sheet not in sheets:
        raise InputError(f"Which sheet of {path}? Set data.sheet to one of: {', '.join(sheets)}.")
    return sheets[sheet].map(cell_text).astype("str")


def _below_header(grid: pd.DataFrame, path: Path, given: tuple[str, ...]) -> pd.DataFrame:
    """Drop titles, a row of totals, and empty rows and columns; name the columns by the header."""
    filled = np.column_stack([(grid[c].str.strip() != "").to_numpy() for c in grid.columns])
    counts = filled.sum(axis=1)
    if (counts > 0).sum() < 2:
        raise InputError(f"{path} has no rows below a header.")
    # A title fills a cell or two. A header fills as many as a usual row, or all but R's first.
    usual = np.median(counts[counts > 0][:HEAD_LINES])
    header = int(np.argmax(counts >= (usual - 1 if usual > 3 else usual)))
    names = [cell_text(cell) for cell in grid.iloc[header]]
    numbers = parse_numbers(pd.Series(names, dtype="str").str.replace(",", "."), ".").notna()
    used = np.flatnonzero(filled.sum(axis=0)).tolist()
    if 2 * numbers.sum() > counts[header] and len(given) != len(used):
        raise InputError(
            f"{path} seems to have no header, since row {header + 1} holds numbers. Add one, or "
            f"name its {len(used)} columns with data.names=[age,sex,...]."
        )
    if 2 * numbers.sum() > counts[header]:
        names = [given[used.index(i)] if i in used else "" for i in range(len(names))]
        header -= 1
    filled[: header + 1] = False
    last = np.flatnonzero(counts)[-1]
    labels = grid.iloc[:, filled[last].argmax()]
    if SUMMARY.fullmatch(labels.iloc[last].strip()) and (labels == labels.iloc[last]).sum() == 1:
        filled[last] = False
    first = next(i for i, name in enumerate(names) if name)
    for column in (i for i, name in enumerate(names) if not name and i > first):
        if filled[:, column].any():
            raise InputError(
                f"{path}, row {filled[:, column].argmax() + 1}: column {column + 1} has a value "
                f"but no name in row {header + 1}. Name it, or look for a stray separator."
            )
    named = [i for i, name in enumerate(names) if name]
    body = grid.set_axis(grid.index + 1).iloc[filled[:, named].any(axis=1), named]
    return body.set_axis([names[i] for i in named], axis=1)


def named(table: Table, numbered: bool) -> Table:
    """Fold the names of the columns, and number the rows unless they are `numbered`."""
    frame = table.frame
    if not numbered:
        unlisted = [name for name in frame.index.names if name and name not in frame.columns]
        frame = frame.reset_index(unlisted) if unlisted else frame
        frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1)).dropna(how="all")
    table.written = {fold_name(name): str(name).strip() for name in frame.columns}
    table.frame = frame.set_axis([fold_name(name) for name in frame.columns], axis=1)
    if (twice := table.frame.columns.duplicated()).any():
        name = table.frame.columns[twice][0]
        raise InputError(f"{table.name} has two columns named '{name}'. Rename or delete one.")
    if table.frame.empty:
        raise InputError(f"{table.name} has no rows below a header.")
    return table
