"""Where ICU stays come from: the settings, and the choice of reader."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd

from datamodules.cache import cached, download
from datamodules.cohort import Cohort
from datamodules.errors import InputError
from datamodules.icu import long_table, physionet2012
from datamodules.icu.catalogue import STATIC
from datamodules.icu.hourly import hourly_cohort
from datamodules.icu.records import Records
from datamodules.icu.simulator import simulate
from datamodules.schema import Schema
from datamodules.source import Data, existing
from datamodules.tables import Dialect, fold_name, read_table


@dataclass(frozen=True)
class IcuSource:
    """Reads PhysioNet 2012 records, or a table of measurements with a table of stays."""

    horizon: int = 24
    icu_death_only: bool = False
    static: tuple[str, ...] = ()
    """Columns of the table of stays to use as inputs, besides the catalogue's."""
    split: str | None = None
    dialect: Dialect = field(default_factory=Dialect)

    def simulated(self, cases: int = 2000, seed: int = 0) -> Cohort:
        tables = simulate(cases, seed)
        records = self._from_tables(tables.measurements, tables.stays, labelled=True)
        return self._hourly(replace(records, simulated=True))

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
        """A folder may hold `measurements.*` and `stays.*`. Only labelled cohorts are cached."""
        if like is not None and not labelled:
            static = tuple(f.name for f in like.static if f.name not in STATIC)
            plain = replace(self, static=static, icu_death_only=False, split=None)
            return plain.read(data, stays, labelled=False)
        if not isinstance(data, pd.DataFrame):
            data = existing(data)
            if data.is_dir() and (found := _named(data, "measurements")):
                data, stays = found, _named(data, "stays") if stays is None else stays
        if isinstance(data, Path) and physionet2012.recognises(data):
            if self.split is not None:
                raise InputError("PhysioNet 2012 has no column for data.split. Use data.test_path.")
            files = physionet2012.find_files(data, labelled)
            read = partial(physionet2012.read_records, files, self.dialect, labelled)
        else:
            files = [existing(table) for table in (data, stays) if isinstance(table, str | Path)]
            read = partial(self._from_tables, data, stays, labelled)
        if not labelled or any(isinstance(table, pd.DataFrame) for table in (data, stays)):
            return self._hourly(read())
        return cached(files, self, lambda: self._hourly(read()))

    def _from_tables(self, data: Data, stays: Data | None, labelled: bool) -> Records:
        described = None if stays is None else read_table(stays, self.dialect)
        measurements = read_table(data, self.dialect)
        return long_table.read_records(measurements, described, self.static, self.split, labelled)

    def _hourly(self, records: Records) -> Cohort:
        return hourly_cohort(records, self.horizon, self.icu_death_only)


def _named(folder: Path, stem: str) -> Path | None:
    found = [f for f in sorted(folder.iterdir()) if fold_name(f.name.split(".")[0]) == stem]
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None
