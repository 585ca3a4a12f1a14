"""What every kind of data offers, and the helpers that its readers share."""

from pathlib import Path
from typing import Protocol, TypeAlias

import pandas as pd

from datamodules.cohort import Cohort
from datamodules.errors import InputError
from datamodules.schema import Schema

Data: TypeAlias = str | Path | pd.DataFrame


class Source(Protocol):
    def simulated(self, cases: int) -> Cohort: ...

    def downloaded(self, url: str) -> Cohort: ...

    def read(self, data: Data, *, labelled: bool = True, like: Schema | None = None) -> Cohort:
        """With `like`, the columns and classes are read as they were for that schema."""


def existing(path: str | Path) -> Path:
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    return path


def one_file(path: str | Path, suffixes: tuple[str, ...]) -> Path:
    """The file at `path`, or the only one of its kind in that folder."""
    path = existing(path)
    if not path.is_dir():
        return path
    found = [f for f in path.iterdir() if f.name.lower().removesuffix(".gz").endswith(suffixes)]
    if len(found) != 1:
        raise InputError(f"{path} holds {len(found)} data files. Give the path of one.")
    return found[0]
