"""SOFA at every hour of every stay, as `wardlight sofa` writes it."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from textwrap import shorten

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.icu.binning import hours_until
from datamodules.icu.catalogue import HOURLY
from datamodules.icu.hourly import joined_cohort
from datamodules.icu.records import Records
from datamodules.icu.sofa import organ_limits
from datamodules.icu.study.study import Study

WINDOW_HOURS = 24


def sofa_table(parts: Iterable[Records]) -> pd.DataFrame:
    """`attrs["exclusions"]` counts the stays and the values that were left out, by cause."""
    tables, remarks, exclusions = [], dict[str, None](), Counter[str]()
    for part in parts:
        stays = part.stays.drop(columns=["death_time", "onset_time"], errors="ignore")
        cohort = joined_cohort([replace(part, stays=stays)], Study(WINDOW_HOURS, outcome=None))
        tables.append(_table(cohort, part))
        exclusions.update(cohort.exclusions)
        remarks |= dict.fromkeys(organ_limits(cohort.layout.task))
        if remarks and (
            own := [f.name for f in cohort.layout.series if f.name not in part.catalogue]
        ):
            names = shorten(", ".join(own), 300)
            remarks[f"Not in the catalogue (see data.mapping): {names}."] = None
    if exclusions:
        remarks[f"Left out: {', '.join(f'{n} {cause}' for cause, n in exclusions.items())}."] = None
    for remark in remarks:
        logging.getLogger("wardlight").warning(remark)
    table = pd.concat(tables).sort_values("id", kind="stable", ignore_index=True)
    table.attrs["exclusions"] = dict(exclusions)
    return table


def _table(cohort: Cohort, records: Records) -> pd.DataFrame:
    """`end_time` is a date where the source has dates, and else hours since admission."""
    table = pd.DataFrame({"id": cohort.ids.repeat(cohort.lengths)})
    table["hour"] = table.index - cohort.offsets[:-1].repeat(cohort.lengths)
    table["end_time"] = table["hour"] + 1
    if cohort.start is not None:
        seconds = cohort.start.repeat(cohort.lengths) + 3600 * table["end_time"]
        table["end_time"] = pd.to_datetime(seconds.round(), unit="s")
    concepts = cohort.layout.task.concepts
    scores = pd.DataFrame(cohort.concepts_past, columns=[c.name for c in concepts])
    scores["total"] = scores.sum(axis=1)
    for concept in concepts if records.quantities is None else ():
        for name in concept.needs:
            unknown = _only_implausible(cohort, records, name) & (scores[concept.name] == 0)
            scores.loc[unknown, [concept.name, "total"]] = np.nan
    return table.join(scores.astype("Int8"))


def _only_implausible(cohort: Cohort, records: Records, name: str) -> np.ndarray:
    """[row] where the latest value was dropped, and the window has no other to show health."""
    rows = records.measurements[records.measurements["variable"] == name]
    rows = rows[~HOURLY[name].admits(rows["value"].to_numpy()) & rows["time"].notna()]
    names, row = [f.name for f in cohort.layout.series], np.arange(len(cohort.series))
    dropped = np.zeros(len(row), dtype=bool)
    if rows.empty:
        return dropped
    case = pd.Index(cohort.ids).get_indexer(records.stays["id"].astype(str))[rows["stay"]]
    hour = hours_until(rows["time"].to_numpy()) - 1
    dropped[(cohort.offsets[case] + hour)[(case >= 0) & (hour < cohort.lengths[case])]] = True
    measured = ~np.isnan(cohort.series[:, np.equal(names, name)]).all(axis=1)
    bad, good = (np.maximum.accumulate(np.where(own, row, -1)) for own in (dropped, measured))
    first = cohort.offsets[:-1].repeat(cohort.lengths)
    return (bad >= first) & (bad > good) & (good < np.maximum(first, row - WINDOW_HOURS + 1))
