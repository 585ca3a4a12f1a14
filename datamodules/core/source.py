"""What every kind of data offers, and the helpers that its readers share."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol, runtime_checkable

import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema

type Data = str | Path | pd.DataFrame


class Source(Protocol):
    def simulated(self, cases: int) -> Cohort: ...

    def read(self, data: Data, *, labelled: bool = True, like: Schema | None = None) -> Cohort:
        """With `like`, the columns and classes are read as they were for that schema."""


@runtime_checkable
class Downloads(Protocol):
    def downloaded(self, url: str) -> Cohort: ...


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


def patients_by_pattern(pattern: str, paths: Iterable[str]) -> list[str]:
    """The first group of a regular expression in each path, or its whole match."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"data.id is no regular expression: {error}.") from error
    patients = []
    for path in paths:
        if not (match := expression.search(path)):
            raise InputError(f"data.id='{pattern}' is no column, and finds no patient in '{path}'.")
        patients.append(match[min(expression.groups, 1)])
    return patients
