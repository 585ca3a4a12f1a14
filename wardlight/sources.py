"""Settings -> cohorts."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

from datamodules.cohort import Cohort
from datamodules.columns import Columns
from datamodules.eeg.source import EegSource
from datamodules.errors import InputError
from datamodules.events.source import EventSource
from datamodules.icu.source import IcuSource
from datamodules.images.source import ImageSource
from datamodules.schema import Schema
from datamodules.source import Data, Downloads, Source
from datamodules.table.source import TableSource
from datamodules.tables import Dialect
from wardlight.settings import Settings

T = TypeVar("T")
SOURCES: dict[str, Callable[..., Source]] = {
    "icu": IcuSource,
    "event_log": EventSource,
    "table": TableSource,
    "eeg": EegSource,
    "images": ImageSource,
}


def from_settings(kind: Callable[..., T], data: Any) -> T:
    """A dataclass whose fields are the `data.*` keys of the same names."""
    values = {"dialect": Dialect, "columns": Columns}
    given = {}
    for name in (field.name for field in fields(kind)):  # type: ignore[arg-type]
        value = from_settings(values[name], data) if name in values else getattr(data, name)
        given[name] = tuple(value) if isinstance(value, list) else value
    return kind(**given)


def source(settings: Settings) -> Source:
    return from_settings(SOURCES[settings.data.kind], settings.data)


def read(
    settings: Settings, data: Data, stays: Data | None, labelled: bool, like: Schema | None
) -> Cohort:
    reader = source(settings)
    if stays is None:
        return reader.read(data, labelled=labelled, like=like)
    if not isinstance(reader, IcuSource):
        raise InputError("Only ICU data has a table of stays. Leave it out.")
    return reader.read(data, stays, labelled=labelled, like=like)


def cohorts(settings: Settings) -> list[Cohort]:
    """The cohort to train on, and then the separate test cohort if there is one, as read."""
    data, reader = settings.data, source(settings)
    if data.path is not None:
        found = [read(settings, data.path, getattr(data, "stays", None), True, None)]
    elif data.needs_path:
        raise InputError(
            f"Fetch {settings.experiment} from its publisher, and set data.path to its folder."
        )
    elif data.url is not None and isinstance(reader, Downloads):
        found = [reader.downloaded(data.url)]
    else:
        found = [reader.simulated(data.simulated_cases)]
    if data.test_path is not None:
        stays = getattr(data, "test_stays", None)
        found.append(read(settings, data.test_path, stays, True, found[0].layout))
    return found
