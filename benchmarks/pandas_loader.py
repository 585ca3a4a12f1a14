"""PhysioNet 2012 as an hourly grid, the way a careful user of pandas would load it."""

import tarfile
from pathlib import Path

import pandas as pd

STATIC = ["Age", "Gender", "Height", "ICUType"]


def load(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """[(stay, hour), variable] means, [stay, static feature], and who died."""
    frames = {}
    for file in sorted(folder.glob("set-*.tar.gz")):
        with tarfile.open(file) as packed:
            for member in packed:
                if member.isfile():
                    frames[Path(member.name).stem] = pd.read_csv(packed.extractfile(member))
    rows = pd.concat(frames, names=["stay", None]).reset_index("stay").query("Value != -1")
    codes, clock = pd.factorize(rows["Time"])
    minutes = (clock.str[:2].astype(int) * 60 + clock.str[3:].astype(int)).to_numpy()[codes]
    rows["hour"] = (minutes - 1).clip(0) // 60
    described = rows["Parameter"].isin([*STATIC, "RecordID"])
    stays = sorted(frames)
    static = rows[described].groupby(["stay", "Parameter"])["Value"].first().unstack()
    grid = rows[~described].groupby(["stay", "hour", "Parameter"])["Value"].mean().unstack()
    grid = grid.reindex(pd.MultiIndex.from_product([stays, range(48)], names=["stay", "hour"]))
    outcomes = [pd.read_csv(file, dtype={"RecordID": str}) for file in folder.glob("Outcomes-*")]
    return (
        grid,
        static.loc[stays, STATIC],
        pd.concat(outcomes).set_index("RecordID")["In-hospital_death"],
    )
