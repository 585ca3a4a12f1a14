"""The PhysioNet/CinC Challenge 2012: the first 48 hours of ICU stays (Silva et al. 2012)."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.icu.records import Records
from datamodules.io.archives import files_named, read_small_files
from datamodules.io.files import read_table
from datamodules.io.tables import Dialect, Table

FILES = tuple(name for s in "abc" for name in (f"set-{s}.tar.gz", f"Outcomes-{s}.txt"))
HOURS = 48
RECORD = re.compile(r"\d+\.txt", re.IGNORECASE)
ARCHIVE = re.compile(r"set-.*\.(tar\.gz|tgz|tar|zip)", re.IGNORECASE)
OUTCOMES = re.compile(r"outcomes.*\.(txt|csv)", re.IGNORECASE)
KEY = ["stay", "variable"]
COLUMNS = ("time", "parameter", "value")

# Invasive and cuff pressures measure the same quantity. Other names are the catalogue's own.
RENAMED = {
    "diasabp": "dbp", "nidiasabp": "dbp", "sysabp": "sbp", "nisysabp": "sbp", "nimap": "map",
    "hco3": "bicarbonate", "hct": "hematocrit", "hr": "heart_rate", "k": "potassium",
    "mechvent": "ventilated", "mg": "magnesium", "na": "sodium", "resprate": "respiratory_rate",
    "temp": "temperature", "troponini": "troponin_i", "tropi": "troponin_i",
    "troponint": "troponin_t", "tropt": "troponin_t", "gender": "sex", "icutype": "icu_type",
}  # fmt: skip
CODES = {
    "sex": {0: "female", 1: "male"},
    "icu_type": {1: "coronary care", 2: "cardiac surgery recovery", 3: "medical", 4: "surgical"},
}
DESCRIPTORS = ("age", "height", *CODES)
LATER = ("saps_i", "sofa", "length_of_stay", "survival")
NOTES = [
    "PhysioNet 2012 has no times of death, so the label is death in hospital. Without "
    "data.at every hour is predicted, and the headline scores are for the last hour.",
    "The cohort holds only patients who stayed in the ICU for 48 h, so it says nothing about "
    "those who died or left earlier.",
    "Data: Silva et al. 2012, PhysioNet, under the Open Data Commons Attribution licence 1.0.",
]


def recognises(path: Path) -> bool:
    return path.is_dir() or bool(RECORD.fullmatch(path.name) or ARCHIVE.fullmatch(path.name))


def find_files(path: Path, labelled: bool) -> list[Path]:
    """The records, archives and Outcomes files at `path`, or beside it if it is one set."""
    files, found = files_named(path, RECORD, ARCHIVE), files_named(path, OUTCOMES)
    if not files:
        raise InputError(
            f"{path} holds no ICU data that Wardlight knows: PhysioNet 2012 or 2019, MIMIC-III or "
            "IV, MEDS, a YAIB cohort, or measurements.csv with stays.csv. Check the path."
        )
    if labelled and not found:
        found = sorted(path.resolve().parent.iterdir())
    return files + [f for f in found if OUTCOMES.fullmatch(f.name)]


def read_records(files: list[Path], dialect: Dialect, labelled: bool) -> Records:
    texts = read_small_files(files, RECORD, ARCHIVE)
    ids = sorted(texts)
    rows = _parse([texts[name] for name in ids], ids)

    is_descriptor = rows["variable"].isin([*DESCRIPTORS, "recordid"])
    described = rows[is_descriptor & (rows["time"] == 0)].dropna().drop_duplicates(KEY)
    static = described.pivot_table(
        "value", "stay", "variable", aggfunc="first", observed=True
    ).reindex(index=range(len(ids)), columns=list(DESCRIPTORS))
    for name, words in CODES.items():
        static[name] = pd.Categorical(static[name].map(words), list(words.values()))
    stays = pd.DataFrame({"id": ids, "patient": ids, "recorded_until": float(HOURS)})
    if labelled:
        stays["label"] = _deaths(files, ids, dialect)
    nameless = rows["variable"] == ""
    exclusions = {
        "measurements with no parameter name": int(nameless.sum()),
        "descriptors that are missing, repeated or not at 00:00": int(is_descriptor.sum())
        - len(described),
    }
    measurements = rows[~is_descriptor & ~nameless]
    return Records(
        measurements,
        stays,
        static,
        admission=static,
        later=LATER,
        notes=NOTES if labelled else NOTES[1:],
        exclusions=exclusions,
    )


def _parse(texts: list[bytes], ids: list[str]) -> pd.DataFrame:
    """Thousands of small files parse far faster as one text, whose lines know their file."""
    counts = np.array([text.count(b"\n") for text in texts])
    stay = np.repeat(np.arange(len(texts)), counts)
    line = np.arange(len(stay)) - np.repeat(np.cumsum(counts) - counts, counts) + 1

    def refuse(row: int, problem: str) -> InputError:
        return InputError(f"{ids[stay[row]]}.txt, line {line[row]}: {problem}")

    joined = b"".join(texts)
    try:
        frame = csv.read_csv(
            io.BytesIO(joined),
            csv.ReadOptions(column_names=COLUMNS),
            csv.ParseOptions(ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(COLUMNS, pa.dictionary(pa.int32(), pa.string()))
            ),
        ).to_pandas()
        if len(frame) != len(stay):
            raise pa.ArrowInvalid("A quotation runs over the end of a line.")
    except pa.ArrowInvalid as error:
        lines = enumerate(joined.split(b"\n"))
        row = next((i for i, x in lines if x and (x.count(b",") != 2 or not x.isascii())), 0)
        raise refuse(row, "expected Time,Parameter,Value. Use the published files.") from error

    def mapped(column: str, values: pd.Index | np.ndarray) -> np.ndarray:
        return np.asarray(values)[frame[column].cat.codes]

    clock = frame["time"].cat.categories.str.strip()
    parts = clock.str.extract(r"^(\d+):([0-5]\d)(?::00)?$").astype(float)
    time = mapped("time", (parts[0] + parts[1] / 60).to_numpy())
    words = frame["value"].cat.categories.str.strip()
    value = mapped("value", pd.to_numeric(words, errors="coerce").astype(float))
    blank = mapped("value", words == "")
    data = ~mapped("time", clock.str.casefold() == "time") & ~(mapped("time", clock == "") & blank)
    if (bad := data & ~(time <= HOURS)).any():
        raise refuse(int(bad.argmax()), f"the time must be HH:MM, up to {HOURS}:00.")
    if (bad := data & ~blank & ~np.isfinite(value)).any():
        raise refuse(int(bad.argmax()), "the value is not a number. Write -1 for missing.")
    names = [RENAMED.get(name, name) for name in map(fold_name, frame["parameter"].cat.categories)]
    variable = pd.Categorical(names).take(frame["parameter"].cat.codes.to_numpy())
    value = np.where(value == -1, np.nan, value)
    return pd.DataFrame({"stay": stay, "time": time, "variable": variable, "value": value})[data]


def _deaths(files: list[Path], ids: list[str], dialect: Dialect) -> np.ndarray:
    """Only this column is read: the others are outcomes or scores, and never inputs."""
    died: dict[str, float] = {}
    for table in (read_table(f, dialect) for f in files if OUTCOMES.fullmatch(f.name)):
        _add_outcomes(table, died)
    if lacking := [name for name in ids if name not in died]:
        raise InputError(
            f"{len(lacking)} records, such as {lacking[0]}, are in no Outcomes file. Put each "
            "set's Outcomes-*.txt in the folder."
        )
    return np.array([died[name] for name in ids])


def _add_outcomes(table: Table, died: dict[str, float]) -> None:
    outcome, names = table.numbers("In-hospital_death"), table.ids("RecordID")
    if (bad := ~np.isin(outcome, (0, 1))).any():
        raise table.error("In-hospital_death", bad, "must be 0 or 1.")
    agrees = np.array([died.setdefault(n, x) == x for n, x in zip(names, outcome, strict=True)])
    if not agrees.all():
        raise table.error("RecordID", ~agrees, "has two different outcomes. Remove one.")
