"""Keep comments and names out of a model, which stores the words that it knows."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.schema import ACTIVITY, Feature, Schema
from datamodules.events.log import Log

FEWEST_PHRASES = 5
PHRASE = re.compile(r"\w\W*[\s@]\W*\w")


def is_free_text(log: Log, name: str) -> bool:
    """Whether most of an event attribute's values are phrases that one case alone has."""
    values = log.events.categories(name)
    own = values.categories[_holders(values.codes, log.case_of, len(values.categories)) == 1]
    phrases = sum(bool(PHRASE.search(text)) for text in own)
    return phrases >= max(FEWEST_PHRASES, len(values.categories) / 2)


def without_one_offs(schema: Schema, cohort: Cohort, cases: np.ndarray) -> Schema:
    """Forget the attribute values that one training patient alone has. They teach nothing.

    That is any value of an event's attribute, also where it is counted, and a case's phrases.
    """
    positions = [
        {f.name: i for i, f in enumerate(p)} for p in (cohort.layout.static, cohort.layout.series)
    ]
    static, series = [], []
    patients = pd.factorize(cohort.patients[cases])[0]
    for feature in schema.static:
        if feature.default is not None and not feature.name.startswith(f"{ACTIVITY}:"):
            counted = cohort.static[cases, positions[0][feature.name]] != feature.default
            if len(np.unique(patients[counted])) < 2:
                continue
        elif any(map(PHRASE.search, feature.categories or ())):
            at = positions[0][feature.name]
            own = _one_offs(cohort.layout.static[at], cohort.static[cases, at], patients)
            feature = _without(feature, set(filter(PHRASE.search, own)))
        static.append(feature)
    for feature in schema.series:
        if feature.categories is not None and feature.name != ACTIVITY:
            at, owners = positions[1][feature.name], patients.repeat(cohort.lengths[cases])
            codes = cohort.series[cohort.rows(cases), at]
            feature = _without(feature, _one_offs(cohort.layout.series[at], codes, owners))
        series.append(feature)
    static, series = ([f for f in part if f.categories != ()] for part in (static, series))
    return replace(schema, static=tuple(static), series=tuple(series))


def _one_offs(feature: Feature, codes: np.ndarray, owners: np.ndarray) -> set[str]:
    names = feature.categories or ()
    holders = _holders(np.nan_to_num(codes, nan=-1).astype(np.int64), owners, len(names))
    return {names[code] for code in np.flatnonzero(holders == 1)}


def _holders(codes: np.ndarray, owners: np.ndarray, categories: int) -> np.ndarray:
    """[category] how many owners have it."""
    pairs = pd.unique((owners.astype(np.int64) * categories + codes)[codes >= 0])
    return np.bincount(pairs % max(categories, 1), minlength=categories)


def _without(feature: Feature, names: set[str]) -> Feature:
    if not names:
        return feature
    shares = zip(feature.categories or (), feature.ranks, strict=True)
    kept = {name: share for name, share in shares if name not in names}
    total = sum(kept.values())
    ranks = tuple(share / total for share in kept.values())
    typical = float(np.argmax(ranks)) if kept else 0.0
    return replace(feature, categories=tuple(kept), ranks=ranks, typical=typical)
