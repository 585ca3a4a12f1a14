"""Settings -> cohorts."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from datamodules.core.cohort import Cohort
from datamodules.core.columns import Columns
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from datamodules.core.source import Data, Downloads, Source
from datamodules.icu.readers.yaib import labels_in
from datamodules.io.tables import Dialect
from wardlight.config.settings import DataSettings
from wardlight.inference.misread import refuse_misread_test

SOURCES = {
    "icu": "datamodules.icu.source:IcuSource",
    "event_log": "datamodules.events.source:EventSource",
    "table": "datamodules.table.source:TableSource",
    "eeg": "datamodules.eeg.source:EegSource",
    "images": "datamodules.images.source:ImageSource",
}


def from_settings[T](kind: Callable[..., T], data: Any) -> T:
    """A dataclass whose fields are the `data.*` keys of the same names."""
    values = {"dialect": Dialect, "columns": Columns}
    given = {}
    for name in (field.name for field in fields(kind)):  # type: ignore[arg-type]
        value = from_settings(values[name], data) if name in values else getattr(data, name)
        given[name] = tuple(value) if isinstance(value, list) else value
    return kind(**given)


def source(settings: DataSettings) -> Source:
    return from_settings(resolve_name(SOURCES[settings.kind]), settings)


def read(
    settings: DataSettings, data: Data, stays: Data | None, labelled: bool, like: Schema | None
) -> Cohort:
    if stays is not None and settings.kind != "icu":
        raise InputError("Only ICU data has a table of stays. Leave it out.")
    tables = [data] if stays is None else [data, stays]
    return source(settings).read(*tables, labelled=labelled, like=like)


def cohorts(data: DataSettings) -> list[Cohort]:
    """The cohort to train on, and then the separate test cohort if there is one, as read."""
    reader = source(data)
    if data.path is not None:
        found = [read(data, data.path, data.stays, True, None)]
    elif data.task is not None and labels_in(Path(data.task)):
        found = [read(data, data.task, data.stays, True, None)]  # a YAIB folder has its stays too
    elif data.needs_path:
        raise InputError("Fetch this set from its publisher, and set data.path to its folder.")
    elif data.url is not None and isinstance(reader, Downloads):
        found = [reader.downloaded(data.url)]
    else:
        found = [reader.simulated(data.simulated_cases)]
    if data.test_path is not None:
        found.append(read(data, data.test_path, data.test_stays, True, found[0].layout))
        refuse_misread_test(found[0], found[1], data.trust)
    return found
