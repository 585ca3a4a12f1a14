"""Tables in binary formats: Parquet, workbooks, and the files of SPSS, Stata and SAS."""

import re
import zipfile
from contextlib import closing
from pathlib import Path

import pandas as pd

from datamodules.core.errors import InputError
from datamodules.io.spelling import cell_text

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
STATISTICAL = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_parquet(path: Path) -> pd.DataFrame:
    """Text is held once for each distinct value: long tables repeat few names very often."""
    from pyarrow import parquet

    text = [f.name for f in parquet.read_schema(path) if str(f.type).endswith("string")]
    with parquet.ParquetFile(path, read_dictionary=text) as file:
        return file.read().to_pandas(split_blocks=True, self_destruct=True)


def read_statistical(path: Path) -> pd.DataFrame:
    """Codes become their labels where all have one. A scale with named ends stays numbers."""
    import pyreadstat

    try:
        frame, about = getattr(pyreadstat, STATISTICAL[path.suffix.lower()])(str(path))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from error
    for name, labels in about.variable_value_labels.items():
        if frame[name].dropna().isin(list(labels)).all():
            frame[name] = frame[name].map(labels)
    return frame


def read_workbook(path: Path, sheet: str | None) -> pd.DataFrame:
    """By default the first sheet, if it is the largest and no other goes on with its columns."""
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise ValueError(error) from error
    if sheet is None:
        filled = [name for name in sheets if sheets[name].size]
        if not filled:
            return pd.DataFrame([""], dtype="str")
        first, *others = (sheets[name] for name in filled)
        if not any(o.size > first.size or o.iloc[0].equals(first.iloc[0]) for o in others):
            sheet = filled[0]
    if sheet is None or sheet not in sheets:
        raise InputError(f"Which sheet of {path}? Set data.sheet to one of: {', '.join(sheets)}.")
    if path.suffix.lower() in (".xlsx", ".xlsm") and _has_formulas(path):
        _refuse_uncomputed(path, sheet)
    return sheets[sheet].map(cell_text).astype("str")


def _has_formulas(path: Path) -> bool:
    with zipfile.ZipFile(path) as book:
        sheets = (name for name in book.namelist() if "worksheets/" in name)
        return any(re.search(rb"<(\w+:)?f[ >]", book.read(name)) for name in sheets)


def _refuse_uncomputed(path: Path, sheet: str) -> None:
    """A program that writes a formula stores no result, and the cell would read as empty."""
    from openpyxl import load_workbook

    with (
        closing(load_workbook(path, read_only=True)) as formulas,
        closing(load_workbook(path, read_only=True, data_only=True)) as results,
    ):
        for rows in zip(formulas[sheet].rows, results[sheet].rows, strict=True):
            for cell, result in zip(*rows, strict=True):
                if cell.data_type == "f" and result.value is None and result.data_type == "n":
                    raise InputError(
                        f"{path}, cell {cell.coordinate}: its formula has no stored result. "
                        "Open the workbook in Excel or LibreOffice and save it."
                    )
