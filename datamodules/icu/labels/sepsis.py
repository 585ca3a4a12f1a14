"""Sepsis-3 (Singer et al. 2016; Seymour et al. 2016), as mimic-code applies it.

Infection is suspected when an antibiotic is started in the ICU within 72 h after a culture, or
within 24 h before one, and from the earlier of the two. It is sepsis if SOFA is 2 or more at the
end of an hour from 48 h before to 24 h after that. The onset is when both have come to pass.
"""

import numpy as np

from datamodules.icu import sofa
from datamodules.icu.binning import bin_hours, clean, hours_until
from datamodules.icu.catalogue import GCS_PARTS
from datamodules.icu.labels._timeline import HOUR, STAY, first_hours, following, moments
from datamodules.icu.records import Records

TITLE = "sepsis"
DAY = 24 * HOUR
SOFA_INPUTS = tuple(dict.fromkeys(name for c in sofa.CRITERIA for name in c.needs))


def lacks(records: Records) -> list[str]:
    """SOFA counts the organs that the source can score, and needs at least one."""
    missing = [name for name in ("antibiotic_start", "culture_taken") if not records.has(name)]
    scorable = all(map(records.has, GCS_PARTS)) or any(
        all(map(records.has, criterion.needs)) for criterion in sofa.CRITERIA
    )
    if records.quantities is None and not scorable:
        missing += [name for name in SOFA_INPUTS if not records.has(name)]
    return missing


def onsets(records: Records) -> np.ndarray:
    """[stay] when it turns septic, or NaN."""
    suspected, stays = suspicions(records), len(records.stays)
    if not len(suspected):
        return np.full(stays, np.nan)
    # Only the hours up to a day after a stay's last suspicion need scoring.
    needed = np.zeros(stays, np.int64)
    np.maximum.at(needed, suspected // STAY, (suspected % STAY - STAY // 2 + DAY) // HOUR)
    failing = following(_organ_failure(records, needed), suspected - 2 * DAY)
    return first_hours(np.maximum(suspected, failing)[failing <= suspected + DAY], stays)


def suspicions(records: Records) -> np.ndarray:
    """The moment of suspicion for each antibiotic that has one."""
    rows = records.charted("antibiotic_start")
    stay, time = rows["stay"].to_numpy(), rows["time"].to_numpy()
    inside = (time >= records.admitted[stay]) & ~(time >= records.times("discharge_time")[stay])
    order = moments(stay[inside], time[inside])
    timed, dated = (
        moments(own["stay"], own["time"])
        for own in map(records.charted, ("culture_taken", "culture_day"))
    )
    # A culture with a date alone stands at its midnight, but ranks after that day's timed ones.
    culture, day = following(timed, order - 3 * DAY), following(dated, order - 4 * DAY + 1)
    by_day = (day <= order) & ((culture >= order) | (culture >= day + DAY))
    culture_first = by_day | (culture < order)
    order_first = following(np.r_[timed, dated], order + 1) <= order + DAY
    return np.select([by_day, culture_first], [day, culture], order)[culture_first | order_first]


def _organ_failure(records: Records, needed: np.ndarray) -> np.ndarray:
    """The ends of the hours with a SOFA of 2 or more, among each stay's first `needed`."""
    scores = None
    if records.quantities is not None:
        lengths = np.minimum(needed, records.stays["hours"].to_numpy(np.int64))
    else:
        ends = np.fmin(records.times("death_time"), records.times("discharge_time"))
        lengths = np.where(np.isnan(ends), needed, hours_until(np.nan_to_num(ends)).clip(0, needed))
        rows, names = records.measurements, [*SOFA_INPUTS, *GCS_PARTS]
        rows = clean(rows[rows["variable"].isin(names)], ends, {})
        rows = rows[rows["hour"].to_numpy() < lengths[rows["stay"]]]
        offsets = np.r_[0, np.cumsum(lengths)]
        scores = bin_hours(rows, list(filter(records.has, names)), offsets).scores
    if not lengths.any():
        return np.empty(0, np.int64)
    past, _ = sofa.stay_windows(scores, records.quantities, lengths, 24, records.conventions)
    stay = np.repeat(np.arange(len(lengths)), lengths)
    hour_ends = np.arange(len(stay)) - (np.cumsum(lengths) - lengths)[stay] + 1
    return moments(stay, hour_ends)[past.sum(axis=1) >= 2]
