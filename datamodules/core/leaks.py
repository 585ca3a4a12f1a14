"""Stop before training on a column that would give the outcome away."""

import re
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.names import fold_name, words
from datamodules.core.schema import ACTIVITY, ELAPSED, Feature

KNOWN_LATE = re.compile(
    r"\b(times?|days|futime|fu|follow ?up\w*|los|length ?of ?stay|stay length|disch\w*|"
    r"disposition|surv|survival|os months)\b"
)
KNOWN_EARLY = re.compile(r"\b(\w*thromb\w*|bleeding|clotting|refill|age|since|before|prior)\b")
GIVEAWAY_AUROC = 0.97
FEWEST_CASES = 10
"""Of a class, for a column's AUROC on it to be believed."""


def refuse_leaks(cohort: Cohort, written: Mapping[str, str], keep: Collection[str]) -> None:
    kept, found = set(map(fold_name, keep)), {}
    for feature, values in _candidates(cohort, {ACTIVITY, ELAPSED, *kept}):
        name = written.get(feature.name, feature.name)
        spelt = " ".join(words(name)) if feature in cohort.layout.static else ""
        if KNOWN_LATE.search(spelt) and not KNOWN_EARLY.search(spelt):
            found[name] = "is named like a follow-up time, a length of stay or a discharge"
        elif (
            auroc := _alone(values, feature.categories is None, cohort.outcomes())
        ) >= GIVEAWAY_AUROC:
            found[name] = f"alone all but gives the outcome (AUROC {auroc:.2f})"
    if found:
        reasons, names = "; ".join(f"'{n}' {why}" for n, why in found.items()), ",".join(found)
        raise InputError(
            f"{reasons}. Add to data.drop=[{names}] what is not known at the time of "
            "prediction, and to data.keep=[...] what is."
        )


def telling_activities(cohort: Cohort) -> Iterator[str]:
    """Notes on those that all but give the outcome, which a whole trace may rightly do."""
    names, codes = cohort.layout.series[0].categories or (), cohort.series[:, 0]
    case, labels = np.repeat(np.arange(len(cohort)), cohort.lengths), cohort.outcomes()
    present = pd.DataFrame({"code": codes, "case": case, "label": labels[case]}).drop_duplicates()
    counts = present.groupby(["code", "label"]).size().unstack(fill_value=0)
    size = np.bincount(labels)[counts.columns]
    elsewhere = counts.rsub(counts.sum(axis=1), axis=0) / (len(labels) - size)
    aurocs = 0.5 + (counts / size - elsewhere).abs() / 2
    for code in aurocs.index[(aurocs.loc[:, size >= FEWEST_CASES] >= GIVEAWAY_AUROC).any(axis=1)]:
        yield (
            f"The activity '{names[int(code)]}' alone all but gives the outcome. If it comes after "
            "the time of prediction, the scores mean nothing: set data.prefix."
        )


def _candidates(cohort: Cohort, kept: Collection[str]) -> Iterator[tuple[Feature, np.ndarray]]:
    """The static features, and each series by its last value in a case."""
    static = zip(cohort.layout.static, cohort.static.T, strict=True)
    yield from (pair for pair in static if pair[0].name not in kept)
    case = np.repeat(np.arange(len(cohort)), cohort.lengths)
    for feature, values in zip(cohort.layout.series, cohort.series.T, strict=True):
        if feature.name not in kept:
            yield feature, pd.Series(values).groupby(case).last().to_numpy()


def _alone(values: np.ndarray, is_number: bool, labels: np.ndarray) -> float:
    """The column's best AUROC for one class against the rest, with missing as a value."""
    groups = pd.Series(values)
    if is_number and groups.nunique() > 20:
        groups = np.ceil(20 * groups.rank(pct=True))
    group, best = pd.factorize(groups, use_na_sentinel=False)[0], 0.0
    for code in np.flatnonzero(np.bincount(labels) >= FEWEST_CASES):
        event = labels == code
        if (~event).sum() >= FEWEST_CASES:
            # Each row is scored by the others of its group, or a rare value would know itself.
            others = np.bincount(group, event)[group] - event + event.mean()
            best = max(best, _auroc(others / np.bincount(group)[group], event))
            if is_number and not np.isnan(values).any():
                best = max(best, 0.5 + abs(_auroc(values, event) - 0.5))
    return best


def _auroc(scores: np.ndarray, event: np.ndarray) -> float:
    mean_rank = pd.Series(scores).rank().to_numpy()[event].mean()
    return float((mean_rank - (event.sum() + 1) / 2) / (~event).sum())
