"""Where ICU stays come from: the settings, and the choice of reader."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.leaks import refuse_leaks
from datamodules.core.names import fold_name
from datamodules.core.schema import Schema
from datamodules.core.source import Data, existing
from datamodules.core.task import HourlyTask
from datamodules.icu.catalogue import HOURLY, STATIC
from datamodules.icu.hourly import joined_cohort
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers import meds, mimic4, physionet2012, physionet2019
from datamodules.icu.readers.own_tables import OwnTables
from datamodules.icu.records import Records
from datamodules.icu.simulator import simulate
from datamodules.icu.sofa_table import sofa_table
from datamodules.icu.study import Study
from datamodules.io.cache import cached, download
from datamodules.io.files import read_table
from datamodules.io.tables import Dialect

type Reader = Callable[[], Iterable[Records]]


@dataclass(frozen=True)
class IcuSource:
    """Tells the sources apart by their files, and cuts any of them into hours."""

    horizon: int = 24
    at: int | None = None
    """One prediction for each stay, at the end of so many hours."""
    icu_death_only: bool = False
    mapping: str | None = None
    units: dict[str, str] = field(default_factory=dict)
    static: tuple[str, ...] = ()
    """Columns of the table of stays to use as inputs, besides the catalogue's."""
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    split: str | None = None
    target: str | None = None
    target_time: str | None = None
    dialect: Dialect = field(default_factory=Dialect)

    def simulated(self, cases: int = 2000, seed: int = 0) -> Cohort:
        return replace(self.read(*simulate(cases, seed)[:2]), simulated=True)

    def downloaded(self, url: str) -> Cohort:
        addresses = {name: f"{url.rstrip('/')}/{name}" for name in physionet2012.FILES}
        return self.read(download(addresses, "physionet2012"))

    def read(
        self,
        data: Data,
        stays: Data | None = None,
        *,
        labelled: bool = True,
        like: Schema | None = None,
    ) -> Cohort:
        """New data is cut `like` a model's. Only labelled cohorts from files are cached."""
        if self.at is not None and self.at < 1:
            raise InputError("data.at must be at least 1 hour.")
        source, at = self, self.at or 0
        if like is not None and isinstance(like.task, HourlyTask):
            at = like.task.at
            if not labelled:
                static = tuple(f.name for f in like.static if f.name not in STATIC)
                source = replace(self, static=static, icu_death_only=False, split=None)
        study = Study(self.horizon, at, source.icu_death_only)
        mapping = self._mapping()
        inputs = None if like is None else {feature.name: feature.unit for feature in like.features}
        files, read = source._reader(data, stays, mapping, labelled, inputs)

        def prepare() -> Cohort:
            cohort = joined_cohort(read(), study)
            if labelled and like is None:
                refuse_leaks(cohort, {}, [*HOURLY, *STATIC, *self.keep])
            return cohort

        if not labelled or any(isinstance(table, pd.DataFrame) for table in (data, stays)):
            return prepare()
        return cached(files, (self, study, mapping, inputs), prepare)

    def sofa(self, data: Data, stays: Data | None = None) -> pd.DataFrame:
        """Each organ's worst score over the 24 h up to each hour's end, whenever death came."""
        _, read = self._reader(data, stays, self._mapping(), labelled=False)
        return sofa_table(read())

    def _mapping(self) -> Mapping:
        return Mapping.load(self.mapping).with_units(dict(self.units))

    def _reader(
        self,
        data: Data,
        stays: Data | None,
        mapping: Mapping,
        labelled: bool,
        inputs: dict[str, str] | None = None,
    ) -> tuple[list[Path], Reader]:
        if not isinstance(data, pd.DataFrame):
            data = existing(data)
            if data.is_dir() and (found := _named(data, "measurements") or _named(data, "hourly")):
                data, stays = found, _named(data, "stays") if stays is None else stays
            elif published := self._published(data, mapping, labelled):
                for key in ("static", "drop", "split", "target", "target_time"):
                    if labelled and getattr(self, key):
                        raise InputError(
                            f"data.{key} names a column of your own stays. Leave it out."
                        )
                return published
        own = OwnTables(
            mapping,
            self.static,
            self.drop,
            self.split,
            self.target,
            self.target_time,
            self.keep,
            inputs,
        )

        def read() -> list[Records]:
            described = None if stays is None else read_table(stays, self.dialect)
            return [own.read(read_table(data, self.dialect), described, labelled)]

        return [existing(table) for table in (data, stays) if isinstance(table, str | Path)], read

    def _published(
        self, path: Path, mapping: Mapping, labelled: bool
    ) -> tuple[list[Path], Reader] | None:
        if files := mimic4.find_files(path):
            return files, lambda: mimic4.read_records(files)
        if files := meds.find_files(path):
            return files, lambda: meds.read_records(files, mapping)
        if files := physionet2019.find_files(path):
            return files, lambda: [physionet2019.read_records(files, labelled)]
        if physionet2012.recognises(path):
            files = physionet2012.find_files(path, labelled)
            return files, lambda: [physionet2012.read_records(files, self.dialect, labelled)]
        return None


def _named(folder: Path, stem: str) -> Path | None:
    found = [f for f in sorted(folder.iterdir()) if fold_name(f.name.split(".")[0]) == stem]
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None
