"""Stop before training on a column that would give the outcome away."""

import math
import re
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.names import fold_name, words
from datamodules.core.schema import ACTIVITY, ELAPSED, Feature

TIME = r"(times?|days|months)"
KNOWN_LATE = re.compile(
    r"\b(futime|fu|follow ?up\w*|los|length ?of ?stay|stay length|disposition|surv|survival)\b|"
    r"(^|\b(at|on|to|of|hospital|icu|home|post) )disch|"
    rf"^(n |total )?(times?|days)( (in )?{TIME}| years| \d+)?$|"
    rf"(?=.*\b{TIME}\b).*\b(death|event|os|dfs|pfs|rfs|obs\w*|cens\w*|stay|icu|hospital|alive)\b"
)
MAY_BE_LATE = re.compile(r"\b(times?|days)\b|^months (to|until)\b")
"""The time to a relapse, or to antibiotics. Only the data can tell which kind it is."""
KNOWN_EARLY = re.compile(
    r"\b(\w*thromb\w*|a?ptt?|bleeding|clotting|refill|door|onset|age|since|before|prior)\b"
)
GIVEAWAY_AUROC, SUSPECT_AUROC = 0.97, 0.65
FEWEST_CASES = 10
"""Of a class, for a column's AUROC on it to be believed."""
FILLED_FOR, MARKED_FOR = 0.25, 0.75
"""The share of a class for which a column is filled in, or has a value, that no other class has."""
BY_CHANCE = 1e-4
"""The most that a harmless column may be likely to do that."""


def named_late(name: str, is_telling: bool = False) -> bool:
    """Whether it is named like a follow-up time, a length of stay or a discharge."""
    spelt = " ".join(words(name))
    is_late = KNOWN_LATE.search(spelt) or (is_telling and MAY_BE_LATE.search(spelt))
    return bool(is_late) and not KNOWN_EARLY.search(spelt)


def refuse_leaks(cohort: Cohort, written: Mapping[str, str], keep: Collection[str]) -> None:
    kept, found, labels = set(map(fold_name, keep)), {}, cohort.outcomes()
    static = {feature.name for feature in cohort.layout.static}
    for feature, values in _candidates(cohort, {ELAPSED, *kept}):
        name = written.get(feature.name, feature.name)
        auroc = _alone(values, feature.categories is None, labels)
        if feature.name in static and named_late(name, auroc >= SUSPECT_AUROC):
            found[name] = "is named like a follow-up time, a length of stay or a discharge"
        elif auroc >= GIVEAWAY_AUROC:
            found[name] = f"alone all but gives the outcome (AUROC {auroc:.2f})"
        elif _marks_a_class(values, labels):
            found[name] = "alone gives the outcome of the cases that have it"
    if found:
        reasons = "; ".join(f"'{name}' {why}" for name, why in found.items())
        names = ",".join(found)
        raise InputError(
            f"{reasons}. Add to data.drop=[{names}] what is not known at the time of "
            "prediction, and to data.keep=[...] what is."
        )


def _candidates(cohort: Cohort, kept: Collection[str]) -> Iterator[tuple[Feature, np.ndarray]]:
    """The static features, each series by its last value in a case, and each activity."""
    static = zip(cohort.layout.static, cohort.static.T, strict=True)
    yield from (pair for pair in static if pair[0].name not in kept)
    case = np.repeat(np.arange(len(cohort)), cohort.lengths)
    for feature, values in zip(cohort.layout.series, cohort.series.T, strict=True):
        if feature.name in kept:
            continue
        if feature.name != ACTIVITY or feature.categories is None:
            yield feature, pd.Series(values).groupby(case).last().to_numpy()
            continue
        for code, rows in pd.Series(case).groupby(values.astype(np.int64)):
            if fold_name(name := feature.categories[code]) not in kept:
                yield Feature(name, name), np.bincount(rows, minlength=len(cohort)).clip(0, 1) * 1.0


def _marks_a_class(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether it is filled in, or differs from the usual, in much of one class and in no other."""
    filled, sizes = ~np.isnan(values), np.bincount(labels)
    distinct, counts = np.unique_counts(values[filled])
    unusual = filled & (values != distinct[counts.argmax()]) if len(counts) else filled
    for marked, least in ((filled, FILLED_FOR), (unusual, MARKED_FOR)):
        code = (found := np.bincount(labels[marked], minlength=len(sizes))).argmax()
        hits, strays = found[code], marked.sum() - found[code]
        if hits >= least * sizes[code] and strays <= min(hits, len(labels) - sizes[code]) / 50:
            ways = _log_choose(sizes[code], hits) + _log_choose(len(labels) - sizes[code], strays)
            if ways - _log_choose(len(labels), hits + strays) < math.log(BY_CHANCE):
                return True
    return False


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def _alone(values: np.ndarray, is_number: bool, labels: np.ndarray) -> float:
    """The column's best AUROC for one class against the rest, with missing as a value."""
    group = pd.factorize(values, use_na_sentinel=False, sort=True)[0]
    sizes, best = np.bincount(group), 0.0
    coarse = group
    if is_number and len(sizes) > 20:
        filled = ~np.isnan(values)
        ranks = (sizes.cumsum() - (sizes - 1) / 2)[group] / filled.sum()
        coarse = np.ceil(20 * ranks).astype(np.int64) * filled
    for code in np.flatnonzero(np.bincount(labels) >= FEWEST_CASES):
        event = labels == code
        if (~event).sum() >= FEWEST_CASES:
            # Each row is scored by the others of its group, or a rare value would know itself.
            events, rows = np.bincount(coarse, event), np.bincount(coarse)
            scores = np.r_[events - 1, events] + event.mean()
            order = np.unique(scores / np.tile(rows.clip(1), 2), return_inverse=True)[1]
            best = max(best, _auroc(order[coarse + len(rows) * ~event], event))
            if is_number and not np.isnan(values).any():
                best = max(best, 0.5 + abs(_auroc(group, event) - 0.5))
    return best


def _auroc(order: np.ndarray, event: np.ndarray) -> float:
    """`order` gives each case's place among the distinct scores."""
    others = np.bincount(order, ~event)
    return float((others.cumsum() - others / 2)[order[event]].mean() / others.sum())
