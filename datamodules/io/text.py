"""Delimited text and ARFF -> a grid of cells, with a row for each line."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from datamodules.core.errors import InputError

SEPARATORS = ",;\t|"
HEAD_LINES = 200
ATTRIBUTE = re.compile(r"""@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", re.IGNORECASE)


def read_text(path: Path, encoding: str) -> tuple[pd.DataFrame, str]:
    """The grid, and what separates its cells."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding) as stream:
        head = list(islice(stream, HEAD_LINES))
        if any("\0" in line for line in head):
            raise UnicodeError
        stream.seek(0)
        if any(line.lower().startswith("@relation") for line in head) or ".arff" in path.suffixes:
            return _read_arff(stream, path), ","
        separator = _separator(head)
        widths = [width for width in _widths(head, separator) if width]
        grid = _grid(stream, path, separator, max(widths, default=1))
    if _has_row_names(grid, widths, separator != "," or "".join(head[:1]).startswith('"')):
        grid.iloc[0] = ["", *grid.iloc[0, :-1]]
    return grid, separator


def arrow_columns(grid: pd.DataFrame) -> Iterator[pa.Array]:
    """Without a copy. On a wide table, Arrow's own functions are far quicker than `.str`."""
    return (pa.array(cells.array) for _, cells in grid.items())


def _widths(lines: list[str], mark: str) -> list[int]:
    lines = [line.strip() + "\n" for line in lines] if mark == " " else lines
    return [len(row) for row in csv.reader(lines, delimiter=mark, skipinitialspace=mark == " ")]


def _separator(head: list[str]) -> str:
    """The mark that cuts the most lines into equally many cells."""

    def regularity(mark: str) -> tuple[int, int]:
        counted = Counter(width for width in _widths(head, mark) if width > 1)
        return max(((count, width) for width, count in counted.items()), default=(0, 0))

    best = max(SEPARATORS, key=regularity)
    # Any text has spaces, so they count only where nothing else divides most lines.
    lines = sum(bool(line.strip()) for line in head)
    return " " if 2 * regularity(best)[0] < lines < 2 * regularity(" ")[0] else best


def _grid(stream: IO[str], path: Path, separator: str, width: int) -> pd.DataFrame:
    """A quote that a typist opened, as in a note, must not swallow the rows that follow."""
    try:
        grid = pd.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError:
        if (by_line := _line_by_line(stream, separator)) is None:
            raise
        return by_line
    for cells in arrow_columns(grid) if width > 1 and separator != " " else ():
        for row in np.flatnonzero(compute.match_substring(cells, "\n").fill_null(False)).tolist():
            cell = cells[row].as_py()
            if cell.count(separator) < width - 1:
                continue
            if (by_line := _line_by_line(stream, separator)) is not None:
                return by_line
            if sum(line.count(separator) == width - 1 for line in cell.split("\n")[1:-1]) > 1:
                raise InputError(
                    f'{path}, row {row + 1}: a " opens a cell that runs on over the next rows. '
                    "Close the quote or delete it."
                )
    return grid


def _line_by_line(stream: IO[str], separator: str) -> pd.DataFrame | None:
    """The grid in which no quote outlasts its line, if below any title every line is a full row."""
    stream.seek(0)
    rows: list[list[str]] = []
    width = 1
    for line in stream:
        try:
            row = next(csv.reader([line], delimiter=separator, strict=True))
        except csv.Error:
            row = line.rstrip("\n").split(separator)
        if line.strip() and width not in (1, len(row)):
            return None
        width = max(width, len(row))
        rows.append(row)
    return _padded(dict(enumerate(rows)))


def _has_row_names(grid: pd.DataFrame, widths: list[int], may_be_r: bool) -> bool:
    """R's `write.table` gives its first column no name, so the header is one cell short."""
    is_short = len(widths) > 1 and set(widths[1:]) == {widths[0] + 1}
    if not (may_be_r and is_short):
        return False
    names, last = grid.iloc[1:, 0], grid.iloc[1:, -1]
    return bool(names[names != ""].is_unique and (last != "").any())


def _read_arff(stream: IO[str], path: Path) -> pd.DataFrame:
    """The names take the line of `@data`. Comments have no row, and the others keep their line."""
    names, rows = list[str](), dict[int, list[str]]()
    for number, line in enumerate(map(str.strip, stream)):
        if not line or line.startswith("%"):
            continue
        if rows:
            if line.startswith("{"):
                raise InputError(f"{path} is sparse ARFF. Save it as plain ARFF or as CSV.")
            quote = '"' if re.search(r'(^|,)\s*"', line) else "'"
            cells = csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True)
            rows[number] = next(cells)
        elif attribute := ATTRIBUTE.match(line):
            names.append("".join(attribute.groups("")))
        elif line.lower().startswith("@data"):
            rows[number] = names
    return _padded(rows)


def _padded(rows: dict[int, list[str]]) -> pd.DataFrame:
    width = max(map(len, rows.values()), default=0)
    full = [row + [""] * (width - len(row)) for row in rows.values()]
    return pd.DataFrame(full, list(rows), dtype="str")
