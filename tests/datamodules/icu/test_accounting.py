"""Rows in equal rows used plus rows counted, for every reader.

An hour holds the sum of its urine, so with 10 mL in each row the series tell how many were used.
"""

import numpy as np
import pandas as pd
import pytest

from datamodules.icu.source import IcuSource
from tests.helpers import column, write_physionet2012
from tests.icu_files import STAYS, add_rows, at, write_meds, write_mimic, write_physionet2019

ROWS, ML = 300, 10
pytestmark = pytest.mark.parametrize(("seed", "hours"), [(0, None), (1, 12), (2, 24)])


def untidy(seed):
    """Stay, hour and volume of rows, of which many are early, late, empty or impossible."""
    rng = np.random.default_rng(seed)
    time = rng.uniform(-30, 60, ROWS).round(1) + rng.choice(
        [0, 9000, -9000], ROWS, p=[0.9, 0.05, 0.05]
    )
    value = rng.choice([ML, np.nan, -5, 1e6], ROWS, p=[0.85, 0.05, 0.05, 0.05])
    return pd.DataFrame({"stay": rng.integers(STAYS, size=ROWS), "time": time, "value": value})


def counted(exclusions, stays=False):
    rows = {cause: n for cause, n in exclusions.items() if not cause.startswith("hours")}
    return sum(n for cause, n in rows.items() if cause.startswith("stays") == stays)


def accounted(cohort):
    urine = column(cohort, "urine") if "urine" in [f.name for f in cohort.layout.series] else 0
    return np.nansum(urine, dtype=np.float64) / ML + counted(cohort.exclusions)


@pytest.mark.parametrize("outcome", [{}, {"target": "flag"}, {"target_time": "aki"}])
@pytest.mark.parametrize("wide", [False, True])
def test_own_tables_and_sofa(seed, hours, outcome, wide):
    rng, rows = np.random.default_rng(seed), untidy(seed)
    rows = pd.concat([rows[rows["time"] < 99], rows[rows["time"] > 99].head(3)])
    stays = pd.DataFrame({"stay": range(STAYS + 2)})
    for name in ("death_time", "discharge_time", "aki"):
        stays[name] = rng.choice([np.nan, np.nan, 0.5, 13, 30.5, 70], len(stays))
    stays["flag"] = stays.index % 2
    rows = (
        rows.dropna().rename(columns={"value": "urine"}) if wide else rows.assign(variable="urine")
    )
    cohort = IcuSource(at=hours, **outcome).read(rows, stays)
    assert accounted(cohort) == len(rows)
    assert len(cohort) + counted(cohort.exclusions, stays=True) == len(stays)

    scores = IcuSource().sofa(rows, stays)
    left_out, ends = scores.attrs["exclusions"], stays["discharge_time"].fillna(99)[rows["stay"]]
    usable = (rows.get("value", rows.get("urine")) == ML) & rows["time"].between(0, ends.to_numpy())
    assert usable.sum() + counted(left_out) == len(rows)
    assert scores["id"].nunique() + counted(left_out, stays=True) == len(stays)


def test_mimic(seed, hours, tmp_path):
    source, folder = IcuSource(at=hours), write_mimic(tmp_path / "more")
    rows = [
        {"stay_id": 301 + row.stay, "charttime": at(row.time), "storetime": "", "value": row.value}
        for row in untidy(seed).itertuples()
    ]
    add_rows(folder, "icu/outputevents", *rows)
    cohort, base = source.read(folder), source.read(write_mimic(tmp_path / "base"))
    assert accounted(cohort) - accounted(base) == pytest.approx(ROWS)
    assert len(cohort) + counted(cohort.exclusions, stays=True) == STAYS


def test_meds(seed, hours, tmp_path):
    codes = ["OUTPUT//226559//mL"] * 9 + ["DIAGNOSIS//X"]
    more = [(r.time, codes[r.Index % 10], r.value, None) for r in untidy(seed).itertuples()]
    source = IcuSource(at=hours, mapping="mimic4")
    cohort, base = (source.read(write_meds(tmp_path / str(len(m)), more=m)) for m in (more, []))
    assert accounted(cohort) - accounted(base) == ROWS
    assert len(cohort) + counted(cohort.exclusions, stays=True) == STAYS


def test_physionet2012(seed, hours, tmp_path):
    files = sorted((write_physionet2012(tmp_path, stays=STAYS) / "set-a").iterdir())
    rows = untidy(seed).fillna(-1).assign(name=["Urine"] * (ROWS - 9) + [""] * 9)
    for stay, file in enumerate(files):
        own = rows[rows["stay"] == stay].itertuples()
        lines = (f"{int(row.time) % 48:02}:30,{row.name},{row.value}\n" for row in own)
        file.write_text("Time,Parameter,Value\n" + "".join(lines))
    assert accounted(IcuSource(at=hours).read(tmp_path)) == ROWS


def test_physionet2019(seed, hours, tmp_path):
    rng, cells = np.random.default_rng(seed), 0
    for file in sorted((write_physionet2019(tmp_path) / "training").iterdir()):
        table = pd.read_csv(file, sep="|").head(rng.integers(5, 37))
        table["HR"] = rng.choice([80, np.nan, 999], len(table), p=[0.8, 0.1, 0.1])
        table.to_csv(file, sep="|", na_rep="NaN", index=False)
        cells += table[["HR", "MAP", "ICULOS"]].count().sum()
    cohort = IcuSource(at=hours).read(tmp_path)
    assert np.isfinite(cohort.series).sum() + counted(cohort.exclusions) == cells
    assert len(cohort) + counted(cohort.exclusions, stays=True) == STAYS
