"""Where ICU stays come from: the settings, and the choice of reader."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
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
from datamodules.icu.hourly import joined_cohort, settle_given
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers import meds, mimic3, mimic4, physionet2012, physionet2019, tasks, yaib
from datamodules.icu.readers.own_tables import OwnTables
from datamodules.icu.records import Records
from datamodules.icu.simulator import simulate
from datamodules.icu.sofa_table import sofa_table
from datamodules.icu.study.checks import refuse_one_sided
from datamodules.icu.study.outcome import Outcome
from datamodules.icu.study.selection import Selection
from datamodules.icu.study.study import Study, counted
from datamodules.io.cache import cached, download
from datamodules.io.files import read_table
from datamodules.io.tables import Dialect

type Reader = Callable[[], Iterable[Records]]


@dataclass(frozen=True)
class IcuSource:
    """Tells the sources apart by their files, and cuts any of them into hours.

    The fields are the `data.*` settings. Those of a study are described in docs/studies.md.
    """

    where: str | None = None
    first_stays: bool = False
    min_hours: int | None = None
    at: int | None = None
    outcome: str | None = None
    stage: int | None = None
    horizon: int | None = 24
    icu_death_only: bool = False
    task: str | None = None
    target: str | None = None
    target_time: str | None = None
    target_type: str | None = None
    mapping: str | None = None
    units: dict[str, str] = field(default_factory=dict)
    static: tuple[str, ...] = ()
    """What else is known at admission and is to be an input, besides the catalogue's."""
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    split: str | None = None
    subgroups: tuple[str, ...] = ()
    dialect: Dialect = field(default_factory=Dialect)

    def simulated(self, cases: int = 2000, seed: int = 0) -> Cohort:
        if self.task:
            raise InputError("data.task labels the stays in data.path. Set that too.")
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
        source = self._for(data, labelled, like)
        mapping = source._mapping()
        inputs = None if like is None else {feature.name: feature.unit for feature in like.features}
        files, read = source._reader(data, stays, mapping, labelled, inputs)
        labels = tasks.find_files(source.task) if source.task else []

        def prepare() -> Cohort:
            outcome = source._outcome(labels, mapping) if labelled else None
            when = self.horizon, source.at or 0, source.min_hours or 0
            study = Study(*when, outcome, source._selection(mapping))
            cohort = joined_cohort(read(), study)
            if outcome is not None and outcome.file is not None:
                settle_given(cohort, outcome.file, may_fix_hour=like is None)
            if labelled and like is None:
                if source.outcome or source.where or source.task:
                    refuse_one_sided(cohort)
                refuse_leaks(cohort, {}, [*HOURLY, *STATIC, *self.keep])
            return cohort

        if not labelled or any(isinstance(table, pd.DataFrame) for table in (data, stays)):
            return prepare()
        return cached([*files, *labels], (source, mapping, inputs), prepare)

    def sofa(self, data: Data, stays: Data | None = None) -> pd.DataFrame:
        """Each organ's worst score over the 24 h up to each hour's end, whenever death came."""
        source = self._for(data, labelled=False)
        return sofa_table(source._reader(data, stays, source._mapping(), labelled=False)[1]())

    def onsets(self, data: Data, stays: Data | None = None) -> pd.DataFrame:
        """Each chosen stay's `id`, and its `onset` in hours since admission, or NaN for never."""
        if self.task or self.target:
            raise InputError("data.task and data.target have no onsets. Set data.outcome.")
        source = replace(self._for(data, labelled=True), task=None)
        mapping, tables, left_out = source._mapping(), [], Counter[str]()
        outcome = source._outcome([], mapping)
        for records in source._reader(data, stays, mapping, True)[1]():
            flow, kept = counted(list(source._selection().steps(records)), len(records.stays))
            left_out.update({c: n for c, n in records.exclusions.items() if c[:6] == "stays "})
            left_out.update(flow)
            onset = outcome.onsets(records) - records.admitted
            tables.append(pd.DataFrame({"id": records.stays["id"], "onset": onset})[kept])
        table = pd.concat(tables).sort_values("id", ignore_index=True)
        table.attrs["exclusions"] = dict(+left_out)
        if counts := ", ".join(f"{count} {cause}" for cause, count in (+left_out).items()):
            logging.getLogger("wardlight").warning(f"Left out: {counts}.")
        return table

    def _selection(self, mapping: Mapping | None = None) -> Selection:
        """With a `mapping`, what is dropped gets the catalogue's names."""
        drop = tuple(mapping.target(name).name for name in self.drop) if mapping else self.drop
        return Selection(
            self.where, self.first_stays, self.static, drop, self.split, self.subgroups
        )

    def _for(self, data: Data, labelled: bool, like: Schema | None = None) -> IcuSource:
        """These settings, with what the data's own form and the model decide."""
        source = self
        if not isinstance(data, pd.DataFrame) and yaib.find_files(folder := existing(data)):
            if self.mapping is None:
                source = replace(source, mapping=yaib.MAPPING, units=yaib.UNITS | self.units)
            # A test folder has labels of its own, whichever folder the training labels are in.
            own = self.task is None or (like is not None and yaib.labels_in(Path(self.task)))
            if labelled and own and not (self.outcome or self.target_time):
                source = replace(source, task=str(folder / "outc.parquet"))
        if like is not None and isinstance(like.task, HourlyTask):
            kind = like.task.target_type
            source = replace(source, at=like.task.at or None, target_type=kind)
        if labelled:
            return source
        # Every stay gets its predictions, whoever the study was about.
        static = tuple(f.name for f in like.static if f.name not in STATIC) if like else ()
        return IcuSource(
            at=source.at,
            target_time=None if self.target or self.task else self.target_time,
            static=static,
            mapping=source.mapping,
            units=source.units,
            drop=self.drop,
            keep=self.keep,
            dialect=self.dialect,
        )

    def _outcome(self, labels: list[Path], mapping: Mapping) -> Outcome:
        if self.outcome and (self.task or self.target or self.target_time):
            key = "task" if self.task else "target" if self.target else "target_time"
            raise InputError(f"data.outcome and data.{key} both say what to predict. Drop one.")
        columns = self.target, self.target_time, self.target_type
        file = tasks.read_task(labels, mapping, self.dialect, *columns) if labels else None
        return Outcome(self.outcome, self.stage, self.target_type, self.icu_death_only, file)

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
            if grid := yaib.find_files(data):
                data, stays = grid[0], grid[1] if stays is None else stays
            elif data.is_dir() and (own := _named(data, "measurements") or _named(data, "hourly")):
                data, stays = own, _named(data, "stays") if stays is None else stays
            elif published := self._published(data, mapping, labelled):
                if labelled and not self.task and (self.target or self.target_time):
                    raise InputError(
                        "data.target names a column of your own stays. For labels of this source, "
                        "set data.outcome, or put them in a file for data.task."
                    )
                selection = self._selection(mapping)
                return published[0], lambda: _selected(published[1](), selection, labelled)
        tables = OwnTables(
            mapping,
            self._selection(),
            target=None if self.task else self.target,
            target_time=None if self.task else self.target_time,
            target_type=self.target_type,
            needs_deaths=not self.task and self.outcome in (None, "death"),
            derives=self.outcome not in (None, "death"),
            keep=self.keep,
            inputs=inputs,
        )

        def read() -> list[Records]:
            described = None if stays is None else read_table(stays, self.dialect)
            return [tables.read(read_table(data, self.dialect), described, labelled)]

        return [existing(table) for table in (data, stays) if isinstance(table, str | Path)], read

    def _published(
        self, path: Path, mapping: Mapping, labelled: bool
    ) -> tuple[list[Path], Reader] | None:
        if files := mimic4.find_files(path):
            return files, lambda: mimic4.read_records(files, mapping, labelled)
        if files := mimic3.find_files(path):
            return files, lambda: mimic3.read_records(files, mapping, labelled)
        if files := meds.find_files(path):
            return files, lambda: meds.read_records(files, mapping)
        if files := physionet2019.find_files(path):
            own = labelled and not self.task and self.outcome in (None, "sepsis")
            return files, lambda: [physionet2019.read_records(files, own)]
        if physionet2012.recognises(path):
            own = labelled and not self.task and self.outcome in (None, "death")
            files = physionet2012.find_files(path, own)
            return files, lambda: [physionet2012.read_records(files, self.dialect, own)]
        return None


def _selected(parts: Iterable[Records], selection: Selection, labelled: bool) -> Iterator[Records]:
    for records in parts:
        if labelled:
            selection.check_drop(records)
        yield selection.with_columns(records, strict=labelled)


def _named(folder: Path, stem: str) -> Path | None:
    found = [f for f in sorted(folder.iterdir()) if fold_name(f.name.split(".")[0]) == stem]
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None
