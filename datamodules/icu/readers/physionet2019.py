"""The PhysioNet/CinC Challenge 2019: hourly rows, labelled for sepsis (Reyna et al. 2020)."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from datamodules.core.errors import InputError
from datamodules.icu.records import Records
from datamodules.io.archives import files_named, read_small_files

RECORD = re.compile(r"[^.].*\.psv", re.IGNORECASE)
ARCHIVE = re.compile(r"training.*\.(tar\.gz|tgz|tar|zip)", re.IGNORECASE)
VARIABLES = {
    "HR": "heart_rate", "O2Sat": "spo2", "Temp": "temperature", "SBP": "sbp", "MAP": "map",
    "DBP": "dbp", "Resp": "respiratory_rate", "EtCO2": "etco2", "BaseExcess": "base_excess",
    "HCO3": "bicarbonate", "FiO2": "fio2", "pH": "ph", "PaCO2": "paco2", "SaO2": "sao2",
    "AST": "ast", "BUN": "bun", "Alkalinephos": "alp", "Calcium": "calcium", "Chloride": "chloride",
    "Creatinine": "creatinine", "Bilirubin_direct": "direct_bilirubin", "Glucose": "glucose",
    "Lactate": "lactate", "Magnesium": "magnesium", "Phosphate": "phosphate",
    "Potassium": "potassium", "Bilirubin_total": "bilirubin", "TroponinI": "troponin_i",
    "Hct": "hematocrit", "Hgb": "hemoglobin", "PTT": "ptt", "WBC": "wbc",
    "Fibrinogen": "fibrinogen", "Platelets": "platelets", "ICULOS": "icu_hours",
}  # fmt: skip
STATIC = ("Age", "Gender", "Unit1", "HospAdmTime")
NOTES = [
    "The label is the challenge's: it is on from 6 h before the onset of sepsis. Records of sepsis "
    "end soon after the onset, so time in the ICU is itself a strong predictor.",
    "Data: Reyna et al. 2020, PhysioNet, under the Open Database Licence 1.0.",
]


def find_files(path: Path) -> list[Path]:
    return files_named(path, RECORD, ARCHIVE)


def read_records(files: list[Path], labelled: bool) -> Records:
    texts = read_small_files(files, RECORD, ARCHIVE)
    ids = sorted(texts)
    header = texts[ids[0]].partition(b"\n")[0]
    for name in ids:
        if texts[name].partition(b"\n")[0] != header or texts[name].count(b"\n") < 2:
            raise InputError(f"{name}.psv is empty, or has other columns than {ids[0]}.psv.")
    lengths = np.array([texts[name].count(b"\n") - 1 for name in ids])
    wanted = [*VARIABLES, *STATIC, *["SepsisLabel"] * labelled]
    try:
        table = csv.read_csv(
            io.BytesIO(header + b"\n" + b"".join(texts.pop(n)[len(header) + 1 :] for n in ids)),
            parse_options=csv.ParseOptions(delimiter="|", ignore_empty_lines=False),
            convert_options=csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.float64()), include_columns=wanted
            ),
        ).to_pandas()
    except (pa.ArrowInvalid, pa.ArrowKeyError) as error:
        raise InputError(
            f"{files[0].parent} is not in the challenge's format: {str(error)[:200]}"
        ) from error

    starts, stay = np.cumsum(lengths) - lengths, np.repeat(np.arange(len(ids)), lengths)
    values = table[list(VARIABLES)].to_numpy()
    row, column = np.nonzero(~np.isnan(values))
    measurements = {
        "stay": stay[row],
        "time": row - starts[stay[row]] + 1.0,
        "variable": pd.Categorical.from_codes(column, pd.Index(VARIABLES.values())),
        "value": values[row, column],
    }
    first = table.iloc[starts].reset_index()
    static = pd.DataFrame(
        {
            "age": first["Age"],
            "sex": pd.Categorical(first["Gender"].map({0: "female", 1: "male"})),
            "icu_type": pd.Categorical(first["Unit1"].map({0: "surgical", 1: "medical"})),
            "hours_before_icu": -first["HospAdmTime"],
        }
    )
    if labelled and (bad := ~table["SepsisLabel"].isin([0, 1])).any():
        raise InputError(f"{ids[stay[bad.argmax()]]}.psv has a SepsisLabel that is not 0 or 1.")
    return Records(
        pd.DataFrame(measurements),
        pd.DataFrame({"id": ids, "patient": ids, "hours": lengths}),
        static,
        outcome="sepsis, from 6 h before its onset",
        sepsis_labels=table["SepsisLabel"].to_numpy(np.int8) if labelled else None,
        admission=static,
        later=("sepsislabel", "iculos"),
        notes=NOTES if labelled else NOTES[1:],
    )
