"""DataFrames in place of paths. A run keeps them as files, so that it can be resumed."""

import shutil
import sys
from pathlib import Path
from typing import Any

from wardlight.config.settings import DataSettings
from wardlight.run.folder import Run

FOLDER, NAME = "data", "DataFrame.parquet"


def is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def as_files(overrides: dict[str, Any], scratch: Path) -> dict[str, Any]:
    files = {key: scratch / key / NAME for key, value in overrides.items() if is_frame(value)}
    for key, file in files.items():
        frame = overrides[key]
        frame = frame.reset_index([n for n in frame.index.names if n and n not in frame])
        # Parquet holds no column of mixed types. As text, the reader makes the same of it.
        mixed = frame.select_dtypes("object", "str").columns
        file.parent.mkdir()
        frame.astype(dict.fromkeys(mixed, "str")).rename(columns=str).to_parquet(file, index=False)
    return overrides | files


def keep(data: DataSettings, run: Run) -> None:
    """Copy those files into the run, and point its settings there."""
    for key, path in list(vars(data).items()):
        if isinstance(path, str) and Path(path).name == NAME:
            (kept := run.folder / FOLDER / key / NAME).parent.mkdir(parents=True, exist_ok=True)
            setattr(data, key, str(shutil.copyfile(path, kept)))
