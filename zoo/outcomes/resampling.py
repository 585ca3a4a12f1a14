"""95% intervals, from resampling patients.

Every score is a function of sums over patients, so a resample is a vector of patients' weights, and
a hundred of them cost one sparse product. That is why torchmetrics does not compute these scores:
its BootStrapper resamples rows, not patients, and sorts them anew each time.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

MOST_UNITS = 4000
"""More patients than this are resampled in as many random groups, which vary just as much."""

type Scorer = Callable[[np.ndarray], dict[str, np.ndarray]]
"""[unit, resample] weights -> each score's [resample] values."""


class Units:
    """What is resampled, given each row's patient."""

    def __init__(self, patients: pd.Series) -> None:
        codes, distinct = pd.factorize(patients)
        self.count = min(len(distinct), MOST_UNITS)
        if len(distinct) > MOST_UNITS:
            codes = np.random.default_rng(0).permutation(len(distinct))[codes] % MOST_UNITS
        self.of_row = pd.Series(codes, patients.index)

    def sums(self, rows: pd.DataFrame, values: Any, bins: np.ndarray | int = 0) -> sparse.csr_array:
        """[bin, unit] the sums of the rows' values."""
        at = np.broadcast_to(bins, len(rows)), self.of_row.loc[rows.index].to_numpy()
        amounts = np.broadcast_to(values, len(rows)).astype(np.float64)
        matrix = sparse.csr_array((amounts, at), shape=(np.max(bins, initial=0) + 1, self.count))
        matrix.eliminate_zeros()
        return matrix

    def totals(self, rows: pd.DataFrame, *values: Any) -> sparse.csr_array:
        """[each of the values, unit]"""
        return sparse.vstack([self.sums(rows, each) for each in values])

    def weights(self, resamples: int) -> Iterator[np.ndarray]:
        """First those of the sample itself."""
        yield np.ones((self.count, 1))
        rng, evenly = np.random.default_rng(0), np.full(self.count, 1 / self.count)
        for _ in range(resamples // 100):
            yield np.ascontiguousarray(rng.multinomial(self.count, evenly, 100).T, float)

    def resample(self, scorers: Sequence[Scorer], resamples: int) -> pd.DataFrame:
        """[the sample and then each resample, score]

        Every call draws the same patients, so the results of two models can be subtracted.
        """
        with np.errstate(invalid="ignore", divide="ignore"):
            blocks = [
                {name: values for scorer in scorers for name, values in scorer(weights).items()}
                for weights in self.weights(resamples)
            ]
        return pd.DataFrame({name: np.concatenate([b[name] for b in blocks]) for name in blocks[0]})
