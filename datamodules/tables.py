"""The one table reader: CSV, TSV, Parquet, xlsx or a DataFrame, as people really save them.

Cells stay text until a caller asks for a column as ids, numbers or categories, so a stray word is
reported with its line and can never turn a numeric column into a categorical one.
"""

import csv
import gzip
import re
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from datamodules import dates
from datamodules.errors import InputError, suggest

MISSING = {"", "na", "n/a", "nan", "null", "?", "-", "--", "–", "—", ".", "#n/a", "<na>"}
FLAGS = {"yes": 1.0, "true": 1.0, "y": 1.0, "no": 0.0, "false": 0.0, "n": 0.0}
SEPARATORS = ",;\t|"
HEAD_LINES = 200


@dataclass(frozen=True)
class Dialect:
    """What a file cannot always say about itself. These are the `data.*` settings."""

    encoding: str = "utf-8-sig"
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    sheet: str | None = None
    date_order: str | None = None
    names: tuple[str, ...] = ()
    """The columns of a file that has no header."""


def fold_name(name: object) -> str:
    """A name without the differences of case and spacing that typists make."""
    return re.sub(r"[\s_]+", "_", str(name).strip().casefold())


@dataclass
class Table:
    """Columns are named by `fold_name`, and the index holds each row's line in the file."""

    name: str
    frame: pd.DataFrame
    dialect: Dialect = field(default_factory=Dialect)
    separator: str = ","
    written: dict[str, str] = field(default_factory=dict)
    """Each column's name as the file spells it."""
    place: str = "row"

    def __contains__(self, column: str) -> bool:
        return fold_name(column) in self.frame.columns

    def __len__(self) -> int:
        return len(self.frame)

    def error(self, column: str, bad: np.ndarray, problem: str) -> InputError:
        """An error about the first row where `bad` is true."""
        row = int(np.argmax(bad))
        cell = self.frame[fold_name(column)].iloc[row]
        name = self.written.get(column, column)
        shown = "an empty cell" if pd.isna(cell) or cell == "" else repr(str(cell)[:60])
        return InputError(
            f"{self.name}, {self.place} {self.frame.index[row]}, column '{name}': {shown} {problem}"
        )

    def ids(self, column: str) -> pd.Categorical:
        """Text that every row must have. `NA` and `007` are ids like any other."""
        codes, words = self._distinct(column)
        if (empty := (words == "").to_numpy()[codes]).any():
            raise self.error(column, empty, "is no name or id. Fill it in or delete the row.")
        return pd.Categorical(words).take(codes).remove_unused_categories()

    def categories(self, column: str) -> pd.Categorical:
        """Words, with spellings that differ in case or spacing merged into the commonest."""
        codes, words = self._distinct(column)
        words = words.str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
        keys = words.map(fold_name)
        commonest = np.argsort(-np.bincount(codes, minlength=len(words)), kind="stable")
        spelling = words.iloc[commonest].groupby(keys).first()
        return pd.Categorical(keys.map(spelling).mask(self._missing(words))).take(codes)

    def is_numeric(self, column: str) -> bool:
        """Whether most filled cells are numbers, whatever the others hold, or all are flags."""
        if pd.api.types.is_numeric_dtype(self.require(column)):
            return True
        codes, words = self._distinct(column)
        filled = ~self._missing(words).to_numpy()[codes]
        numeric = words.str.fullmatch(r"[-+−]?[\d.,'’\s]+([eE][-+]?\d+)?")
        return bool(2 * numeric.to_numpy()[codes][filled].sum() >= filled.sum()) or self.is_flag(
            column
        )

    def is_flag(self, column: str) -> bool:
        """Whether it says yes or no, and nothing else."""
        words = self._distinct(column)[1]
        words = words[~self._missing(words) & ~words.isin(["0", "1"])]
        return bool(len(words) and words.str.casefold().isin(FLAGS).all())

    def numbers(self, column: str, otherwise: str = "") -> np.ndarray:
        """Floats, with NaN for missing, and 1 and 0 for yes and no."""
        cells = self.require(column)
        if pd.api.types.is_numeric_dtype(cells):
            values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
            unread = np.isinf(values)
        else:
            codes, words = self._distinct(column)
            missing = self._missing(words)
            words = words.mask(missing, "").str.replace("−", "-")
            words = words.str.replace("(?<=\\d)[ \u00a0\u202f'’](?=\\d{3})", "", regex=True)
            parsed = _parse(words, self._decimal_mark(column, words, codes))
            values = parsed.fillna(words.str.casefold().map(FLAGS)).to_numpy(np.float64)[codes]
            unread = ~np.isfinite(values) & ~missing.to_numpy()[codes]
        if unread.any():
            word = str(cells.iloc[int(unread.argmax())]).strip()[:60]
            fix = f"Correct it, or read it as missing with data.missing=[{word!r}]{otherwise}."
            raise self.error(column, unread, f"is not a number. {fix}")
        return values

    def is_date(self, column: str) -> bool:
        """Whether most of the distinct filled cells are written like dates."""
        if pd.api.types.is_numeric_dtype(self.require(column)):
            return False
        words = self._distinct(column)[1]
        words = words[~self._missing(words)].head(HEAD_LINES)
        return bool(len(words) and 2 * words.str.match(dates.DATE).sum() > len(words))

    def times(self, column: str) -> np.ndarray:
        """Seconds since 1970, with NaN for missing. A time with no zone is taken as UTC."""
        codes, words = self._distinct(column)
        words = words.mask(self._missing(words), "")
        order = self.dialect.date_order or dates.order(words)
        if order is None:
            unclear = dates.either_way(words).to_numpy()[codes]
            problem = "may have the day or the month first. Set data.date_order to dmy or mdy."
            raise self.error(column, unclear, problem)
        seconds = dates.seconds(words, order)
        if (unread := (np.isnan(seconds) & (words != "").to_numpy())[codes]).any():
            raise self.error(column, unread, "is no date. Write it like 2024-01-31 14:30.")
        return seconds[codes]

    def hours(self, column: str, per_hour: float = 1) -> np.ndarray:
        """Durations such as 36:30 or "1 days 12:30:00", or numbers of which `per_hour` make one."""
        if self.is_numeric(column):
            return self.numbers(column) / per_hour
        codes, words = self._distinct(column)
        words = words.mask(self._missing(words) | (words == "NaT"), "")
        clock = words.str.replace(r"^(-?\d+:\d\d)$", r"\1:00", regex=True)
        hours = pd.to_timedelta(clock.where(clock.str.contains("[:a-zA-Z]")), errors="coerce")
        if (unread := (hours.isna() & (words != "")).to_numpy()[codes]).any():
            raise self.error(column, unread, "is no time. Write hours since admission, or a date.")
        return hours.dt.total_seconds().to_numpy()[codes] / 3600

    def _decimal_mark(self, column: str, words: pd.Series, codes: np.ndarray) -> str:
        if self.dialect.decimal:
            return self.dialect.decimal
        point, comma = _parse(words, "."), _parse(words, ",")
        only_point, only_comma = point.notna() & comma.isna(), comma.notna() & point.isna()
        if only_point.any() or only_comma.any():
            votes = only_comma.to_numpy()[codes].sum() - only_point.to_numpy()[codes].sum()
            return "," if votes > 0 else "."
        either = point.notna() & (point != comma)
        if self.separator != ";":
            either &= words.str.contains(",")
        if either.any():
            problem = "may hold a decimal or a thousands mark. Set data.decimal to . or ,"
            raise self.error(column, either.to_numpy()[codes], problem)
        return "."

    def require(self, column: str) -> pd.Series:
        if column not in self:
            hint = suggest(fold_name(column), self.frame.columns)
            raise InputError(f"{self.name} has no column '{column}'. {hint}")
        return self.frame[fold_name(column)]

    def _distinct(self, column: str) -> tuple[np.ndarray, pd.Series]:
        """Each row's position among the column's distinct texts, which are parsed only once."""
        codes, distinct = pd.factorize(self.require(column), use_na_sentinel=False)
        return codes, pd.Series([_text(cell) for cell in distinct.tolist()], dtype="str")

    def _missing(self, words: pd.Series) -> pd.Series:
        return words.str.casefold().isin(MISSING | {w.casefold() for w in self.dialect.missing})


def read_table(source: str | Path | pd.DataFrame, dialect: Dialect | None = None) -> Table:
    dialect = dialect or Dialect()
    if isinstance(source, pd.DataFrame):
        return named(Table("The DataFrame", source, dialect), numbered=False)
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        if path.suffix.lower() == ".parquet":
            return named(Table(str(path), pd.read_parquet(path), dialect), numbered=False)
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


def _read_workbook(path: Path, sheet: str | None) -> pd.DataFrame:
    """By default the first sheet, if it is the largest and no other goes on with its columns."""
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    if sheet is None:
        first, *others = [each for each in sheets.values() if each.size] or [pd.DataFrame([""])]
        if not any(o.size > first.size or o.iloc[0].equals(first.iloc[0]) for o in others):
            return first.map(_text).astype("str")
    if sheet not in sheets:
        raise InputError(f"Which sheet of {path}? Set data.sheet to one of: {', '.join(sheets)}.")
    return sheets[sheet].map(_text).astype("str")


def _below_header(grid: pd.DataFrame, path: Path, given: tuple[str, ...]) -> pd.DataFrame:
    """Drop titles, empty rows and empty columns, and name the columns by the header row."""
    filled = np.column_stack([(grid[c].str.strip() != "").to_numpy() for c in grid.columns])
    counts = filled.sum(axis=1)
    if (counts > 0).sum() < 2:
        raise InputError(f"{path} has no rows below a header.")
    # A title fills a cell or two. A header fills as many as a usual row, or all but R's first.
    usual = np.median(counts[counts > 0][:HEAD_LINES])
    header = int(np.argmax(counts >= (usual - 1 if usual > 3 else usual)))
    names = [_text(cell) for cell in grid.iloc[header]]
    numbers = _parse(pd.Series(names, dtype="str").str.replace(",", "."), ".").notna()
    if 2 * numbers.sum() > counts[header] and len(given) != filled.any(axis=0).sum():
        raise InputError(
            f"{path} seems to have no header, since row {header + 1} holds numbers. Add one, or "
            f"name its {filled.any(axis=0).sum()} columns with data.names=[age,sex,...]."
        )
    if 2 * numbers.sum() > counts[header]:
        remaining = iter(given)
        names, header = [next(remaining) if used else "" for used in filled.any(axis=0)], header - 1
    filled[: header + 1] = False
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


def _text(cell: object) -> str:
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()


def _parse(words: pd.Series, decimal: str) -> pd.Series:
    """The numbers that these words spell with this decimal mark, and NaN for the others."""
    group = "," if decimal == "." else "."
    whole = rf"(\d*|[1-9]\d{{0,2}}(\{group}\d{{3}})+)"
    valid = words.str.fullmatch(rf"[-+]?{whole}(\{decimal}\d*)?([eE][-+]?\d+)?")
    plain = words.where(valid).str.replace(group, "").str.replace(decimal, ".")
    return pd.to_numeric(plain, errors="coerce").astype(np.float64)
