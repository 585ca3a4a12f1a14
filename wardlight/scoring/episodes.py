"""Unbroken runs of seizure windows: the detected events of a recording."""

import pandas as pd


def numbered(rows: pd.DataFrame, flagged: pd.Series) -> pd.Series:
    """For rows in time order, the number of each flagged row's run, from 1; else missing."""
    continues = (rows["recording"] == rows["recording"].shift()) & flagged.shift(fill_value=False)
    return (flagged & ~continues).cumsum().where(flagged).astype("Int64")


def with_events(table: pd.DataFrame) -> pd.DataFrame:
    """A prediction table, with the number of each window's detected `event` if it has windows."""
    if "recording" not in table:
        return table
    return table.assign(event=numbered(table, table["prediction"] == "seizure"))


def detected(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each `event` of a prediction table."""
    spans = {"recording": ("recording", "first"), "start": ("start", "min"), "end": ("end", "max")}
    return table.groupby("event").agg(**spans, peak=("p_seizure", "max")).reset_index()
