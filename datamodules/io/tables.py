"""A table's cells, and the many ways that people spell their values.

Cells stay text until a caller asks for a column as ids, numbers or categories, so a stray word is
reported with its line and can never turn a numeric column into a categorical one.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError, suggest
from datamodules.core.names import fold_name
from datamodules.io import dates

MISSING = {"", "na", "n/a", "nan", "null", "?", "-", "--", "–", "—", ".", "#n/a", "<na>"}
FLAGS = {"yes": 1.0, "true": 1.0, "y": 1.0, "no": 0.0, "false": 0.0, "n": 0.0}
NUMBER = r"[-+−]?[\d.,'’\s]*\d[\d.,]*(?:[eE][-+]?\d+)?"
LIMIT = r"^[<>≤≥]=?\s*(?=[\d.,]+$)"
WITH_UNIT = rf"^([$€£¥]\s?)?({NUMBER})(\s?[%$€£¥°]\w?|\s[^\W\d]+(?:/\S+)?|[a-zµ]{{2,}}(?:/\S+)?)?$"
FEWEST_MIDNIGHTS = 4


@dataclass(frozen=True)
class Dialect:
    """What a file cannot always say about itself. These are the `data.*` settings."""

    encoding: str = "utf-8-sig"
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    sheet: str | None = None
    date_order: str | None = None
    limits: bool = False
    """Read a laboratory's "<5" and ">90" as 5 and 90."""
    names: tuple[str, ...] = ()
    """The columns of a file that has no header."""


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

    def ids(self, column: str, may_lack: bool = False) -> pd.Categorical:
        """Text that every row must have. `NA` and `007` are ids like any other.

        If it `may_lack` one, a row is named by its place.
        """
        codes, words = self._distinct(column)
        if (empty := (words == "").to_numpy()[codes]).any():
            if may_lack:
                return pd.Categorical(
                    np.where(empty, "row " + self.frame.index.astype("str"), words[codes])
                )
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
        numeric = _without_unit(words.str.replace(LIMIT, "", regex=True)).str.fullmatch(NUMBER)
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
            if self.dialect.limits:
                words = words.str.replace(LIMIT, "", regex=True)
            words = _without_unit(words.mask(missing, "")).str.replace("−", "-")
            words = words.str.replace("(?<=\\d)[ \u00a0\u202f'’](?=\\d{3})", "", regex=True)
            parsed = parse_numbers(words, self._decimal_mark(column, words, codes))
            values = parsed.fillna(words.str.casefold().map(FLAGS)).to_numpy(np.float64)[codes]
            unread = ~np.isfinite(values) & ~missing.to_numpy()[codes]
        if unread.any():
            word = str(cells.iloc[int(unread.argmax())]).strip()[:60]
            fix = f"Correct it, or read it as missing with data.missing=[{word!r}]{otherwise}."
            if re.match(LIMIT, word):
                fix = f"Read such limits as their numbers with data.limits=true{otherwise}."
            raise self.error(column, unread, f"is not a number. {fix}")
        return values

    def is_date(self, column: str) -> bool:
        """Whether most of the distinct filled cells are written like dates."""
        if pd.api.types.is_numeric_dtype(self.require(column)):
            return False
        words = self._distinct(column)[1]
        words = words[~self._missing(words)].head(200)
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

    def lacks_time_of_day(self, column: str) -> np.ndarray:
        """[row] the dates that are written alone, or like all the others stand at midnight."""
        codes, words = self._distinct(column)
        dated = words.str.match(dates.DATE)
        alone = dated & ~words.str.contains(r":|T\d")
        at_midnight = words[dated].str.contains(
            r"[ T]0?0:00(?::00(?:\.0+)?)?(?:Z|[-+]\d\d:?\d\d)?$"
        )
        if at_midnight.sum() >= FEWEST_MIDNIGHTS and at_midnight.all():
            alone = dated
        return np.asarray(alone)[codes]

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
        point, comma = parse_numbers(words, "."), parse_numbers(words, ",")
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
        return codes, pd.Series([cell_text(cell) for cell in distinct.tolist()], dtype="str")

    def _missing(self, words: pd.Series) -> pd.Series:
        return words.str.casefold().isin(MISSING | {w.casefold() for w in self.dialect.missing})


def cell_text(cell: object) -> str:
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()


def _without_unit(words: pd.Series) -> pd.Series:
    """Take off the commonest unit, as in "12 mg" or "$5". A cell with another stays no number."""
    marked = words[words.str.contains(r"[^-+\d.,\s]")]
    parts = marked.str.extract(WITH_UNIT).dropna(subset=1).fillna("")
    unit = parts[0].str.strip() + parts[2].str.strip()
    if unit.empty or 2 * (unit == unit.mode()[0]).sum() <= (words != "").sum():
        return words
    return parts[1][unit == unit.mode()[0]].reindex(words.index).fillna(words)


def parse_numbers(words: pd.Series, decimal: str) -> pd.Series:
    """The numbers that these words spell with this decimal mark, and NaN for the others."""
    group = "," if decimal == "." else "."
    whole = rf"(\d*|[1-9]\d{{0,2}}(\{group}\d{{3}})+)"
    valid = words.str.fullmatch(rf"[-+]?{whole}(\{decimal}\d*)?([eE][-+]?\d+)?")
    plain = words.where(valid).str.replace(group, "").str.replace(decimal, ".")
    return pd.to_numeric(plain, errors="coerce").astype(np.float64)
