"""The SOFA score (Vincent et al. 1996), from one table of thresholds.

Each hour scores its worst values, and a window takes the worst of its hours. Where the published
score is silent, a named set of `Conventions` decides.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from datamodules.core.task import Concept, Task
from datamodules.icu.catalogue import GCS_PARTS, HOURLY, ORGANS

FIO2_VALID_HOURS = 4
VENTILATION_VALID_HOURS = 4
URINE_CHARTED_HOURS = 6
"""A day's urine total counts only if this many of its hours were charted."""


class Conventions(NamedTuple):
    keeps_last_score: bool
    """An organ that is not measured in a window keeps its last known score. Otherwise it is 0."""
    lead_hours: int
    """Hours before hour 0 that are scored by themselves. Without any, they count as hour 0."""
    creatinine_tolerance: float = 0
    """In mg/dL, for KDIGO. Without any, as in mimic-code, 1.4 falls short of 1.1 + 0.3."""


WARDLIGHT = Conventions(keeps_last_score=True, lead_hours=0, creatinine_tolerance=1e-5)
MIMIC_CODE = Conventions(keeps_last_score=False, lead_hours=24)


class Criterion(NamedTuple):
    organ: str
    quantity: str
    compare: Literal["<", ">", ">="]
    thresholds: dict[int, float]
    """Score -> the value that the quantity must pass."""
    needs: tuple[str, ...]


CRITERIA = (
    Criterion("respiration", "pf_ratio", "<", {1: 400, 2: 300}, ("pao2", "fio2")),
    Criterion(
        "respiration", "pf_ventilated", "<", {3: 200, 4: 100}, ("pao2", "fio2", "ventilated")
    ),
    Criterion("coagulation", "platelets", "<", {1: 150, 2: 100, 3: 50, 4: 20}, ("platelets",)),
    Criterion("liver", "bilirubin", ">=", {1: 1.2, 2: 2, 3: 6, 4: 12}, ("bilirubin",)),
    Criterion("cardiovascular", "map", "<", {1: 70}, ("map",)),
    Criterion("cardiovascular", "dobutamine", ">", {2: 0}, ("dobutamine",)),
    Criterion("cardiovascular", "dopamine", ">", {2: 0, 3: 5, 4: 15}, ("dopamine",)),
    Criterion("cardiovascular", "epinephrine", ">", {3: 0, 4: 0.1}, ("epinephrine",)),
    Criterion("cardiovascular", "norepinephrine", ">", {3: 0, 4: 0.1}, ("norepinephrine",)),
    Criterion("cns", "gcs", "<", {1: 15, 2: 13, 3: 10, 4: 6}, ("gcs",)),
    Criterion("renal", "creatinine", ">=", {1: 1.2, 2: 2, 3: 3.5, 4: 5}, ("creatinine",)),
    Criterion("renal", "urine_per_day", "<", {3: 500, 4: 200}, ("urine",)),
)


def steps(criterion: Criterion) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """A criterion as rising float32 cuts, and the score below the first and from each cut up."""
    cuts = np.array(sorted(criterion.thresholds.values()), dtype=np.float32)
    scores = [0.0, *map(float, sorted(criterion.thresholds))]
    if criterion.compare == ">":
        cuts = np.maximum(np.nextafter(cuts, np.float32(np.inf)), np.finfo(np.float32).tiny)
    return tuple(cuts.tolist()), tuple(scores[::-1] if criterion.compare == "<" else scores)


def hourly_scores(worst: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
    """[row, organ + 1] from each quantity's worst value in the hour; NaN where none was measured.

    The last column scores creatinine alone.
    """
    scores = np.full((rows, len(ORGANS) + 1), np.nan, dtype=np.float32)
    for criterion in CRITERIA:
        if criterion.quantity in worst:
            values = worst[criterion.quantity].astype(np.float32)
            cuts, grades = steps(criterion)
            score = np.array(grades)[np.searchsorted(cuts, values, side="right")]
            score[np.isnan(values)] = np.nan
            column = scores[:, list(ORGANS).index(criterion.organ)]
            np.fmax(column, score, out=column)
            if criterion.quantity == "creatinine":
                scores[:, -1] = score
    return scores


def scores_of(quantities: pd.DataFrame, rows: np.ndarray, count: int) -> np.ndarray:
    """`hourly_scores` from a table of `quantity` and `value`, whose entries fall in `rows`."""
    worst = {}
    for criterion in CRITERIA:
        own = (quantities["quantity"] == criterion.quantity).to_numpy()
        worst[criterion.quantity] = np.full(count, np.nan)
        extreme = np.fmin if criterion.compare == "<" else np.fmax
        extreme.at(worst[criterion.quantity], rows[own], quantities["value"].to_numpy()[own])
    return hourly_scores(worst, count)


def urine_per_day(urine: np.ndarray, hour: np.ndarray) -> np.ndarray:
    """The last 24 hours' total at each charting. Sparse charting is unknown, not anuria."""
    charted = ~np.isnan(urine)
    row = np.arange(len(urine))

    def last_day(values: np.ndarray) -> np.ndarray:
        running = np.r_[0, np.cumsum(values, dtype=np.float64)]
        return running[row + 1] - running[row - np.minimum(hour, 23)]

    known = charted & (hour >= 23) & (last_day(charted) >= URINE_CHARTED_HOURS)
    return np.where(known, last_day(np.nan_to_num(urine)), np.nan)


def windows(
    scores: np.ndarray, offsets: np.ndarray, hours: int, conventions: Conventions
) -> tuple[np.ndarray, np.ndarray]:
    """[row, organ] the worst score in the `hours` up to each row's end, and in those after it."""
    row, lengths = np.arange(len(scores)), np.diff(offsets)
    first, last = np.repeat(offsets[:-1], lengths), np.repeat(offsets[1:] - 1, lengths)
    past, coming = scores.copy(), np.full_like(scores, np.nan)
    for shift in range(1, min(hours, lengths.max()) + 1):
        if shift < hours:
            inside = (row - shift >= first)[shift:, None]
            np.fmax(past[shift:], scores[:-shift], out=past[shift:], where=inside)
        inside = (row + shift <= last)[:-shift, None]
        np.fmax(coming[:-shift], scores[shift:], out=coming[:-shift], where=inside)
    source = np.maximum.accumulate(np.where(np.isnan(scores), -1, row[:, None]), axis=0)
    latest = np.where(source >= first[:, None], np.take_along_axis(scores, source, axis=0), 0)
    latest *= conventions.keeps_last_score
    past, coming = (np.where(np.isnan(own), latest, own) for own in (past, coming))
    # Urine is charted hourly and creatinine daily, and the first is no news of the second.
    for own in (past, coming):
        renal = own[:, list(ORGANS).index("renal")]
        np.maximum(renal, own[:, -1], out=renal)
    return past[:, :-1], coming[:, :-1]


def stay_windows(
    scores: np.ndarray | None,
    quantities: pd.DataFrame | None,
    lengths: np.ndarray,
    hours: int,
    conventions: Conventions,
) -> tuple[np.ndarray, np.ndarray]:
    """`windows` for stays of these `lengths`. A source's own `quantities` replace the `scores`."""
    lead = conventions.lead_hours
    offsets = np.r_[0, np.cumsum(lengths + lead)]
    if quantities is not None:
        stay = quantities["stay"].to_numpy()
        hour = np.ceil(quantities["time"].to_numpy()).astype(np.int64) - 1
        inside = (hour >= -lead) & (hour < lengths[stay])
        scores = scores_of(quantities[inside], (offsets[stay] + lead + hour)[inside], offsets[-1])
    past, coming = windows(np.asarray(scores), offsets, hours, conventions)
    kept = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths + lead) >= lead
    return past[kept], coming[kept]


def concepts(variables: Collection[str]) -> tuple[Concept, ...]:
    """The six organs, and how far a source with these variables can score each."""
    described = []
    for organ, label in ORGANS.items():
        criteria = [criterion for criterion in CRITERIA if criterion.organ == organ]
        needed = dict.fromkeys(name for criterion in criteria for name in criterion.needs)
        assessable = any(all(name in variables for name in c.needs) for c in criteria)
        lacks = tuple(name for name in needed if name not in variables)
        parts = GCS_PARTS * ("gcs" in needed)
        described.append(Concept(organ, label, 4.0, assessable, (*needed, *parts), lacks))
    return tuple(described)


def organ_limits(task: Task) -> Iterator[str]:
    for concept in task.concepts:
        lacks = ", ".join(HOURLY[name].label.lower() for name in concept.lacks)
        if not concept.assessable:
            yield f"{concept.label}: not assessable, since the data has no {lacks}."
        elif lacks:
            yield f"{concept.label} cannot be fully scored: the data has no {lacks}."
