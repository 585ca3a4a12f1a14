"""The scores of survival times, as functions of patients' weights.

Censoring is undone by weights of 1 / G, where G is the scored rows' Kaplan-Meier curve of staying
in follow-up. Scores at a time are at those of the table's `p_by_<time>` columns.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from datamodules.core.survival import kaplan_meier
from zoo.outcomes.resampling import Scorer, Units

type Sums = Callable[[np.ndarray], np.ndarray]


def reported(rows: pd.DataFrame) -> dict[float, np.ndarray]:
    """time -> each row's risk by then."""
    columns = rows.filter(like="p_by_").items()
    return {float(str(name).removeprefix("p_by_")): p.to_numpy(float) for name, p in columns}


def scorer(rows: pd.DataFrame, units: Units) -> Scorer:
    times, events = rows["time"].to_numpy(float), rows["label"].to_numpy() == 1
    risks, owner = reported(rows), units.of_row.loc[rows.index].to_numpy()
    staying = kaplan_meier(times, events, np.r_[times, list(risks)], of_censoring=True)
    inverse = np.divide(1, staying, out=np.zeros(len(staying)), where=staying > 0)
    pairs = _pairs(times, events, rows["risk"].to_numpy())
    uno = (inverse[: len(times)] ** 2 * (times < max(risks)))[events]
    by_time = {
        time: _at_time(rows, units, risk, inverse[: len(times)] * (events & (times <= time)), still)
        for (time, risk), own in zip(risks.items(), inverse[len(times) :], strict=True)
        for still in [own * (times > time)]
    }

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        own = weights[owner]
        agreeing, comparable = pairs(own) * own[events]
        auroc, brier, ratio = np.stack([each(weights) for each in by_time.values()], 1)
        span = max(risks) - min(risks)
        found = {
            "c_index": agreeing.sum(0) / comparable.sum(0),
            "uno_c_index": uno @ agreeing / (uno @ comparable),
            "time_auroc": auroc.mean(0),
            "integrated_brier": np.trapezoid(brier, list(risks), axis=0) / span
            if span
            else brier[0],
        }
        for name, values in {"auroc": auroc, "observed_to_expected": ratio}.items():
            found |= {f"{name}_by_{time:g}": each for time, each in zip(risks, values, strict=True)}
        return found

    return measure


def _at_time(
    rows: pd.DataFrame, units: Units, risk: np.ndarray, cases: np.ndarray, controls: np.ndarray
) -> Sums:
    """The cumulative/dynamic AUROC, the Brier score, and observed over expected events."""
    place = np.unique_inverse(-risk).inverse_indices
    sides = [units.sums(rows, own, place) for own in (cases, controls)]
    totals = units.totals(rows, 1, cases * (1 - risk) ** 2 + controls * risk**2, cases, risk)

    def measure(weights: np.ndarray) -> np.ndarray:
        (hit, miss), (count, squared, observed, expected) = (
            (s @ weights for s in sides),
            totals @ weights,
        )
        auroc = (miss * (hit.cumsum(0) - hit / 2)).sum(0) / (hit.sum(0) * miss.sum(0))
        return np.stack([auroc, squared / count, observed / expected])

    return measure


def _pairs(times: np.ndarray, events: np.ndarray, risks: np.ndarray) -> Sums:
    """[row, resample] weights -> [(agreeing, comparable), event, resample] those of its partners.

    A partner outlasts the event, and agrees if its risk is lower; a tie counts half. Two ranks
    first differ at one bit, so the lower ones are counted a bit at a time, and not pair by pair.
    """
    lasting = np.unique_inverse(
        2 * np.unique_inverse(times).inverse_indices + ~events
    ).inverse_indices
    ranks, size = np.unique_inverse(risks).inverse_indices, len(times) + 1

    def outlasting(groups: np.ndarray, among: np.ndarray) -> Sums:
        """The weight of the rows `among` that outlast each event, in its own group."""
        keys = groups * size + lasting
        order = np.flatnonzero(among)[np.argsort(keys[among])]
        start = keys[order].searchsorted(keys[events], "right")
        stop = keys[order].searchsorted((groups[events] + 1) * size)

        def total(weights: np.ndarray) -> np.ndarray:
            running = np.cumulative_sum(weights[order], axis=0, include_initial=True)
            return running[stop] - running[start]

        return total

    everyone, bits = np.ones(len(times), dtype=bool), range(int(ranks.max()).bit_length())
    comparable, tied = outlasting(0 * ranks, everyone), outlasting(ranks, everyone)
    lower = [
        (outlasting(ranks >> b + 1, ranks >> b & 1 == 0), ranks[events] >> b & 1) for b in bits
    ]

    def measure(weights: np.ndarray) -> np.ndarray:
        agreeing = sum(
            (each(weights) * is_set[:, None] for each, is_set in lower), tied(weights) / 2
        )
        return np.stack([agreeing, comparable(weights)])

    return measure
