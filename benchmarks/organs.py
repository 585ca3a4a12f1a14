"""How often two seeds name the same top organ, among the fifth of stays at most risk."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.race import Row
from datamodules.icu.catalogue import ORGANS
from wardlight import Run


def agreement(first: Path, second: Path) -> Iterator[Row]:
    one, two = (Run(folder).predictions.groupby("id").last() for folder in (first, second))
    riskiest = one["p_death"].nlargest(len(one) // 5).index
    for name, terms in {"six organs": [*ORGANS], "with other": [*ORGANS, "other"]}.items():
        columns = [f"contribution_{term}" for term in terms]
        tops = [table.loc[riskiest, columns].idxmax(axis=1) for table in (one, two)]
        shares = tops[0].value_counts(normalize=True).round(2).to_dict()
        yield {"name": name, "agreement": float((tops[0] == tops[1]).mean()), "top": shares}
