"""MEDS's infusions, which are starts and ends, as doses at each hour's end."""

import numpy as np
import pandas as pd

from datamodules.icu.binning import after_silence

KEY = ["stay", "variable"]
COLUMNS = ["stay", "time", "variable", "value"]


def as_doses(rows: pd.DataFrame, bounds: np.ndarray) -> pd.DataFrame:
    """Measurements in which an infusion gives its rate while it runs, and 0 when it stops.

    `rows` also has `starts`, `stops` and `order_id`, and `bounds` has each stay's end if known.
    """
    infused = rows["starts"] | rows["stops"]
    if not infused.any():
        return rows[COLUMNS]
    # A change of rate ends one infusion and starts another at the same moment, in that order.
    events = rows[infused].sort_values([*KEY, "time", "starts", "value"])
    bolus = events["value"].isna()
    by_drug = [events[key] for key in KEY]
    running = events["order_id"].where(events["starts"] & ~bolus)
    running = running.groupby(by_drug, observed=True).ffill()
    after_bolus = bolus.groupby(by_drug, observed=True).shift(fill_value=False)
    ordered = running.notna() & events["order_id"].notna()
    of_another = (running != events["order_id"]).where(ordered, after_bolus).astype(bool)
    changes = events[~bolus & ~(events["stops"] & of_another)]

    known = rows[~after_silence(rows["stay"].to_numpy(), rows["time"].to_numpy())]
    last = known.groupby("stay")["time"].max().reindex(range(len(bounds))).to_numpy()
    # Hours end at whole numbers, and the one in which a stay ends is read at that moment.
    end = np.fmin(bounds, last)[changes["stay"]]
    first = np.ceil(changes["time"]).clip(lower=1)
    following = first.groupby([changes[key] for key in KEY], observed=True).shift(-1)
    until = np.fmin(following, np.where(changes["stops"], first, np.ceil(end).clip(1)) + 1)
    counts = (np.fmin(until, np.ceil(end).clip(1) + 1) - first).clip(lower=0).to_numpy(np.int64)
    step = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    doses = changes.iloc[np.repeat(np.arange(len(changes)), counts)]
    doses = doses.assign(time=np.fmin(first.to_numpy().repeat(counts) + step, end.repeat(counts)))
    return pd.concat([rows[~infused], events[bolus], doses], ignore_index=True)[COLUMNS]
