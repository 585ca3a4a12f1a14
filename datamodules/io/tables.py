"""A table's cells, read as ids, categories, numbers or times.

Cells stay text until a caller asks for a column as ids, numbers or categories, so a stray word is
reported with its line and can never turn a numeric column into a categorical one.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError, suggest
from datamodules.core.names import fold_name
from datamodules.io import dates
from datamodules.io.column import Column, as_numbers
from datamodules.io.spelling import (
    DASHES,
    FLAGS,
    LIMIT,
    NUMBER,
    PLUS,
    category_keys,
    parse_numbers,
    without_unit,
)

LARGEST = 1e30
"""Models compute in float32, which ends a little above this."""
MANY_NUMBERS = 10
"""With so many distinct numbers, a column is a measurement, however often it says "not done"."""
MOST_KEPT_ROWS = 200_000
"""A longer table parses a column again, rather than hold it twice in memory."""
FEWEST_MIDNIGHTS = 4


@dataclass(frozen=True)
class Dialect:
    """What a file cannot always say about itself. These are the `data.*` settings."""

    encoding: str = "utf-8-sig"
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    """Words or codes for a missing value: `-99` in any column, or `bmi=0` in one."""
    sheet: str | None = None
    date_order: str | None = None
    limits: bool = False
    """Read a laboratory's "<5" and ">90" as 5 and 90."""
    names: tuple[str, ...] = ()
    """The columns of a file that has no header."""
    trust: tuple[str, ...] = ()
    """Columns whose values are right, although they look like codes or like another unit."""

    def trusts(self, column: str) -> bool:
        return fold_name(column) in map(fold_name, self.trust)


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
    lines_above: int = 0
    """The lines of the file before its first row of data."""
    left_out: dict[str, int] = field(default_factory=dict)
    """The rows below the header that hold no data, by their cause."""
    _parsed: dict[str, Column] = field(default_factory=dict, init=False, repr=False, compare=False)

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

    def categories(self, column: str, known: Collection[str] | None = None) -> pd.Categorical:
        """Words, with spellings that differ in case or spacing merged into the commonest.

        A few rows cannot show whether case matters or what a dash means. The `known` ones do.
        """
        own = self._column(column)
        words, missing = own.words, own.missing
        words = words.str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
        if own.plain is None or known:
            listed = words.tolist()
            dashes = DASHES.intersection(known or ())
            if known is None and any(map(PLUS.fullmatch, listed)):
                dashes = DASHES
            missing = own.declared | (missing & ~words.isin(dashes).to_numpy())
            keys, spelling = category_keys(listed, known or ()), dict[str, str]()
            for i in np.argsort(-np.bincount(own.codes, minlength=len(words)), kind="stable"):
                spelling.setdefault(keys[i], listed[i])
            words = pd.Series([spelling[key] for key in keys], dtype="str")
        return pd.Categorical(words.mask(missing)).take(own.codes)

    def is_numeric(self, column: str) -> bool:
        """Whether it holds flags, or numbers: in most filled cells, or many beside a few words."""
        if self._is_typed(column):
            return True
        own = self._column(column)
        if own.plain is not None:
            return True
        words = own.words.mask(own.missing, "").str.replace(LIMIT, "", regex=True)
        numeric = without_unit(words)[0].str.fullmatch(NUMBER).to_numpy()
        others = ~numeric & ~own.missing
        return bool(
            numeric[own.codes].sum() >= others[own.codes].sum()
            or numeric.sum() >= max(MANY_NUMBERS, 3 * others.sum())
            or self.is_flag(column)
        )

    def is_flag(self, column: str) -> bool:
        """Whether it says yes or no, and nothing else."""
        if self._is_typed(column) and self.require(column).dtype.kind != "b":
            return False
        own = self._column(column)
        if own.plain is not None:
            return False
        words = own.words[~own.missing & ~own.words.isin(["0", "1"])]
        return bool(len(words) and words.str.casefold().isin(FLAGS).all())

    def has_fractions(self, column: str) -> bool:
        """Whether it plainly holds numbers that are not whole, and so is no id or code."""
        values = self.numbers(column) if self._is_typed(column) else self._column(column).plain
        return values is not None and bool((np.modf(values)[0] > 0).any())

    def unit(self, column: str) -> str:
        """The unit that is written in its cells, if any."""
        if self._is_typed(column):
            return ""
        own = self._column(column)
        return "" if own.plain is not None else without_unit(own.words.mask(own.missing, ""))[1]

    def numbers(self, column: str, otherwise: str = "") -> np.ndarray:
        """Floats, with NaN for missing, and 1 and 0 for yes and no."""
        if self._is_typed(column):
            values = self.require(column).to_numpy(dtype=np.float64, na_value=np.nan)
            if codes := as_numbers(self._declared(column)):
                values = np.where(np.isin(values, codes), np.nan, values)
            unread = np.abs(values) > LARGEST
        else:
            own = self._column(column)
            points = (self.dialect.decimal or ("," if self.separator == ";" else ".")) == "."
            values = own.plain if points and own.plain is not None else self._parse(column, own)
            values, unread = values[own.codes], ~((np.abs(values) <= LARGEST) | own.missing)
            unread = unread[own.codes]
        if unread.any():
            row = int(unread.argmax())
            word = str(self.require(column).iloc[row]).strip()[:60]
            fix = f"Correct it, or read it as missing with data.missing=[{word!r}]{otherwise}."
            if re.match(LIMIT, word):
                fix = f"Read such limits as their numbers with data.limits=true{otherwise}."
            problem = "is too large" if np.isfinite(values[row]) else "is not a number"
            raise self.error(column, unread, f"{problem}. {fix}")
        return values

    def _parse(self, column: str, own: Column) -> np.ndarray:
        words = own.words.mask(own.missing, "")
        if self.dialect.limits:
            words = words.str.replace(LIMIT, "", regex=True)
        words = without_unit(words)[0].str.replace("−", "-")
        words = words.str.replace("(?<=\\d)[ \u00a0\u202f'’](?=\\d{3})", "", regex=True)
        parsed = parse_numbers(words, self._decimal_mark(column, words, own.codes))
        return parsed.fillna(words.str.casefold().map(FLAGS)).to_numpy(np.float64)

    def is_date(self, column: str) -> bool:
        """Whether most of the distinct filled cells are written like dates."""
        if self._is_typed(column):
            return False
        own = self._column(column)
        if own.plain is not None:
            return False
        words = own.words[~own.missing].head(200)
        return bool(len(words) and 2 * words.str.match(dates.DATE).sum() > len(words))

    def times(self, column: str) -> np.ndarray:
        """Seconds since 1970, with NaN for missing. A time with no zone is taken as UTC."""
        own = self._column(column)
        codes, words = own.codes, own.words.mask(own.missing, "")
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
        own = self._column(column)
        codes, words = own.codes, own.words.mask(own.missing | (own.words == "NaT"), "")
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

    @cached_property
    def _types(self) -> dict[str, bool]:
        return {name: pd.api.types.is_numeric_dtype(own) for name, own in self.frame.dtypes.items()}

    def _is_typed(self, column: str) -> bool:
        """Whether its cells are numbers already, and not text."""
        if column not in self:
            self.require(column)
        return self._types[fold_name(column)]

    def _distinct(self, column: str) -> tuple[np.ndarray, pd.Series]:
        own = self._column(column)
        return own.codes, own.words

    def _column(self, column: str) -> Column:
        if (own := self._parsed.get(name := fold_name(column))) is not None:
            return own
        own = Column(self.require(column), self._declared(column), self.dialect.decimal or ".")
        if len(self) <= MOST_KEPT_ROWS:
            self._parsed[name] = own
        return own

    def _declared(self, column: str) -> list[str]:
        """What `data.missing` says of this column."""
        found = []
        for entry in map(str, self.dialect.missing):
            name, _, word = entry.partition("=")
            found.append(word if word and fold_name(name) == fold_name(column) else entry)
        return [word.strip().casefold() for word in found]
