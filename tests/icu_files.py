"""Generated files in the formats of MIMIC-III, MIMIC-IV, MEDS and PhysioNet 2019.

With `until`, they hold only what was known by that hour.
"""

import shutil

import numpy as np
import pandas as pd

from datamodules.icu.readers import physionet2019

START = pd.Timestamp("2150-03-01")
STAYS = 12


def at(hours):
    return START + pd.Timedelta(minutes=round(60 * hours))


def write_mimic(folder, until=np.inf):
    """Every third stay ends in death at hour 40, and the last is a child's."""
    rng, tables = np.random.default_rng(0), {}

    def add(name, known=0, **row):
        tables.setdefault(name, []).append((known, row))

    for i in range(STAYS):
        keys = {"subject_id": 100 + i, "hadm_id": 200 + i}
        age = 12 if i == STAYS - 1 else 50 + i
        add(
            "hosp/patients",
            subject_id=100 + i,
            gender="FM"[i % 2],
            anchor_age=age,
            anchor_year=2150,
        )
        add(
            "hosp/admissions", **keys, admittime=at(-5), dischtime=at(40), race="WHITE",
            deathtime=None if i % 3 else at(40), hospital_expire_flag=int(i % 3 == 0),
            admission_type="URGENT", admission_location="EMERGENCY ROOM",
        )  # fmt: skip
        stay = keys | {"stay_id": 300 + i}
        add("icu/icustays", **stay, first_careunit="MICU", intime=at(0), outtime=at(36))

        def chart(hour, item, number, text="", delay=0.1, stay=stay):
            times = {"charttime": at(hour), "storetime": at(hour + delay)}
            add(
                "icu/chartevents",
                hour + delay,
                **stay,
                **times,
                itemid=item,
                value=text,
                valuenum=number,
            )

        chart(0.5, 223761, 98.6)
        for hour in np.arange(36) + 0.5:
            chart(hour, 220045, rng.integers(60, 120))
            chart(hour, 220181, rng.integers(55, 100), delay=rng.choice([0, 2.2]))
            chart(hour, 220739, 3)
            chart(hour, 223901, 5)
            chart(hour, 223900, *((1, "No Response-ETT") if hour > 10 else (4, "Confused")))
            chart(hour, 226732, None, "Endotracheal tube" if hour > 10 else "None")
            times = {"charttime": at(hour), "storetime": at(hour + 0.7)}
            add(
                "icu/outputevents",
                hour + 0.7,
                **stay,
                **times,
                itemid=226559,
                value=rng.integers(40, 99),
            )
        for hour, value in ((2.5, 5.5), (16.5, 1 + i / 10)):
            times = {"charttime": at(hour), "storetime": at(hour + 1.67)}
            add(
                "hosp/labevents",
                hour + 1.67,
                **keys,
                **times,
                specimen_id=i,
                itemid=50912,
                value=value,
                valuenum=value,
            )
        for start, end in ((0.2, 0.4), (5.2, 7.5), (15.1, 30)):
            add(
                "icu/inputevents", start, **stay, starttime=at(start), endtime=at(min(end, until)),
                storetime=at(start), itemid=221906, rate=0.2, rateuom="mcg/kg/min",
                patientweight=80, statusdescription="Stopped",
            )  # fmt: skip
    for name, rows in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        known = np.array([known for known, _ in rows]) <= until
        pd.DataFrame([row for _, row in rows])[known].to_csv(folder / f"{name}.csv.gz", index=False)
    return folder


def write_orders(folder):
    """MIMIC-IV's antibiotics and cultures. Only every third stay has both, at hours 14 and 12."""
    keys = [{"subject_id": 100 + i, "hadm_id": 200 + i} for i in range(STAYS)]
    drugs = [("CefePIME ", "IV"), ("Heparin", "IV"), ("Erythromycin", "BOTH EYES")] * (STAYS // 3)
    orders = pd.DataFrame(keys).join(pd.DataFrame(drugs, columns=["drug", "route"]))
    orders = orders.assign(starttime=at(14), drug_type="MAIN")
    orders.to_csv(folder / "hosp/prescriptions.csv.gz", index=False)
    cultures = pd.DataFrame(keys).assign(chartdate=START, charttime=at(12))
    cultures.to_csv(folder / "hosp/microbiologyevents.csv.gz", index=False)
    return folder


def write_mimic3(folder, until=np.inf):
    """The patients of `write_mimic`, with the even stays in CareVue. The second is over 89."""
    source = write_orders(write_mimic(folder / "iv", until))
    tables = {
        file.name.partition(".")[0]: pd.read_csv(file, keep_default_na=False, dtype=str)
        for file in source.glob("*/*.csv.gz")
    }
    shutil.rmtree(source)
    carevue = {
        "220045": "211", "223761": "678", "220181": "456", "220739": "184", "223901": "454",
        "223900": "723", "226559": "40055", "226732": "467",
    }  # fmt: skip
    for name in ("chartevents", "outputevents"):
        rows = tables[name] = tables[name].assign(error="", iserror="")
        old = rows["stay_id"].astype(int) % 2 == 0
        rows.loc[old, "itemid"] = rows.loc[old, "itemid"].map(carevue)
        rows.loc[old & (rows["value"] == "No Response-ETT"), "value"] = "1.0 ET/Trach"
        rows.loc[old & (rows["value"] == "Endotracheal tube"), ["itemid", "value"]] = "720", "CMV "
    given = tables.pop("inputevents")
    tables["inputevents_mv"] = given[given["stay_id"].astype(int) % 2 == 1]
    # Each rate is entered 1.5 h late. It is lowered once, stopped once, and then charted no more.
    rates = [(1.2, "0.3", ""), (2.2, "0.1", ""), (4.2, "", "Stopped"), (15.2, "0.2", "")]
    tables["inputevents_cv"] = pd.DataFrame(
        [
            (300 + i, 30120, at(hour), at(hour + 1.5), rate, rate and "mcgkgmin", stopped)
            for i in range(0, STAYS, 2)
            for hour, rate, stopped in rates
            if hour + 1.5 <= until
        ],
        columns=["stay_id", "itemid", "charttime", "storetime", "rate", "rateuom", "stopped"],
    )
    ages = tables["patients"].pop("anchor_age").astype(int).replace(51, 300)
    tables["patients"]["dob"] = [f"{2150 - age}-01-01 00:00:00" for age in ages]
    tables["labevents"] = tables["labevents"].drop(columns=["storetime", "specimen_id"])
    tables["prescriptions"] = tables["prescriptions"].drop(columns="starttime")
    tables["prescriptions"]["startdate"] = START
    for name, table in tables.items():
        table = table.rename(columns={"stay_id": "icustay_id", "race": "ethnicity"})
        table.rename(columns=str.upper).to_csv(folder / f"{name.upper()}.csv.gz", index=False)
    return folder


def add_rows(folder, table, *rows):
    """Append to a MIMIC table. The rest of each row is as in the table's first."""
    file = folder / f"{table}.csv.gz"
    frame = pd.read_csv(file, keep_default_na=False, dtype=str)
    added = pd.DataFrame([frame.iloc[0].to_dict() | row for row in rows])
    pd.concat([frame, added]).to_csv(file, index=False)


def write_meds(folder, until=np.inf, more=(), without=()):
    """Every third subject dies in hospital, and the next of them at home a few hours later.

    Subject 1 has `more` events, (hour, code, number, text), and lacks the codes in `without`.
    """
    rng, rows = np.random.default_rng(0), []
    for i in range(STAYS):
        events = [(-24 * 365 * (50 + i), "MEDS_BIRTH", None), (0, "ICU_ADMISSION//MICU", None)]
        events += [(h + 0.5, "LAB//220045//bpm", rng.integers(60, 120)) for h in range(36)]
        events += [(5.5, "INFUSION_START//221906", 0.2), (6.5, "INFUSION_END//221906", 9)]
        events += [(6.5, "INFUSION_START//221906", 0.3), (7.5, "INFUSION_END//221906", 9)]
        events += [(36, "ICU_DISCHARGE//MICU", None), (40, "HOSPITAL_DISCHARGE//X", None)]
        events += [(40 + 5 * (i % 3), "MEDS_DEATH", None)] * (i % 3 < 2)
        rows += [(i, None, "GENDER//F", None)]
        rows += [(i, at(hour), code, value) for hour, code, value in events if hour <= until]
    rows = [(*row, None) for row in rows if row[0] != 1 or row[2] not in without]
    rows += [(1, at(hour), *rest) for hour, *rest in more]
    for name in ("data/train", "metadata"):
        (folder / name).mkdir(parents=True)
    columns = ["subject_id", "time", "code", "numeric_value", "text_value"]
    pd.DataFrame(rows, columns=columns).to_parquet(folder / "data/train/0.parquet")
    splits = {
        "subject_id": range(STAYS),
        "split": ["train"] * 6 + ["tuning"] * 3 + ["held_out"] * 3,
    }
    pd.DataFrame(splits).to_parquet(folder / "metadata/subject_splits.parquet")
    return folder


def write_physionet2019(folder, until=36):
    rng = np.random.default_rng(0)
    (folder / "training").mkdir(parents=True)
    for i in range(STAYS):
        table = pd.DataFrame(np.nan, range(36), [*physionet2019.VARIABLES, *physionet2019.STATIC])
        table = table.assign(HR=rng.integers(60, 120, 36), MAP=rng.integers(55, 99, 36), Age=50 + i)
        table = table.assign(
            ICULOS=table.index + 1, SepsisLabel=1 * (table.index > 26) * (i % 3 == 0)
        )
        table.head(until).to_csv(
            folder / f"training/p{i:06d}.psv", sep="|", na_rep="NaN", index=False
        )
    return folder
