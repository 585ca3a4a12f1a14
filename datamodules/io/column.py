"""One column's distinct texts, each of which is parsed only once.

Arrow is called directly: with thousands of columns, pandas' overhead would be most of the work.
"""

import re
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from datamodules.io.spelling import MISSING, cell_text, parse_numbers

MISSING_WORDS = pa.array(sorted(MISSING), pa.large_string())
CODE = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


class Column:
    """`codes` gives each row's position among the `words`. `declared` is from `data.missing`."""

    def __init__(self, cells: pd.Series, declared: list[str], decimal: str) -> None:
        if cells.dtype == "str":
            encoded = compute.dictionary_encode(pa.array(cells.array), null_encoding="encode")
            if isinstance(encoded, pa.ChunkedArray):
                encoded = encoded.combine_chunks()
            self.codes = encoded.indices.to_numpy().astype(np.intp)
            texts = encoded.dictionary
            self._texts = compute.utf8_trim_whitespace(
                texts.fill_null("") if texts.null_count else texts
            )
        else:
            self.codes, distinct = pd.factorize(cells, use_na_sentinel=False)
            self._texts = pa.array(map(cell_text, distinct.tolist()), pa.large_string())
        self.declared = np.zeros(len(self._texts), dtype=bool)
        if declared:
            self.declared |= self.words.str.casefold().isin(declared).to_numpy()
        if numbers := as_numbers(declared):
            # A code is the same however many zeros follow its decimal mark.
            short = self.words.str.replace(r"[.,]0{1,2}$|\.0{4,}$", "", regex=True)
            self.declared |= parse_numbers(short, decimal).isin(numbers).to_numpy()

    @cached_property
    def words(self) -> pd.Series:
        return pd.Series(self._texts, dtype="str")

    @cached_property
    def missing(self) -> np.ndarray:
        """[word]"""
        usual = compute.is_in(compute.ascii_lower(self._texts), MISSING_WORDS)
        return np.asarray(self.declared | usual.to_numpy(zero_copy_only=False))

    @cached_property
    def plain(self) -> np.ndarray | None:
        """[word] their numbers, if all are written as a program would. This is the fast path."""
        given, values = ~self.missing, np.full(len(self._texts), np.nan)
        try:
            values[given] = self._texts.filter(given).cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return None
        return values if np.isfinite(values[given]).all() else None


def as_numbers(words: list[str]) -> list[float]:
    return [float(word) for word in words if CODE.fullmatch(word)]
