"""An event log -> a cohort: the outcome, the prefix, and which attributes are inputs."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.columns import Columns, read_features, read_sets
from datamodules.core.errors import InputError, suggest
from datamodules.core.ids import find_patients
from datamodules.core.leaks import refuse_leaks
from datamodules.core.names import fold_name
from datamodules.core.schema import ACTIVITY, ELAPSED, Feature, Schema
from datamodules.core.source import Data, one_file
from datamodules.core.target import Target, described, read_target
from datamodules.core.task import Task, TraceTask
from datamodules.events import bpic2011
from datamodules.events.log import CASE_PREFIX, LIFECYCLE, Log, read_log
from datamodules.events.simulator import simulate
from datamodules.events.vocabulary import is_free_text
from datamodules.io.cache import cached, download
from datamodules.io.tables import Dialect

SUFFIXES = (".xes", ".csv", ".tsv", ".parquet", ".xlsx")
CLEANINGS: dict[str | None, Callable[[Log, bool], Log]] = {
    None: lambda log, labelled: log,
    "bpic2011": bpic2011.clean,
}


def _own(name: str) -> str:
    return CASE_PREFIX.sub("", fold_name(name))


@dataclass(frozen=True)
class EventSource:
    target: str | None = None
    """A case attribute. Or `target_activity`: whether that activity happens after the prefix."""
    target_activity: str | None = None
    positive: str | None = None
    target_type: str | None = None
    target_time: str | None = None
    prefix: int | None = None
    case: str | None = None
    activity: str | None = None
    time: str | None = None
    id: str | None = None
    """A case attribute that names the patient. By default, one that is an id."""
    split: str | None = None
    attributes: tuple[str, ...] | None = None
    """Event attributes to use. By default, all."""
    static: tuple[str, ...] | None = None
    """Case attributes to use. By default all, or with a prefix none: they may be written late."""
    cleaning: str | None = None
    columns: Columns = field(default_factory=Columns)
    dialect: Dialect = field(default_factory=Dialect)

    def simulated(self, cases: int = 1000) -> Cohort:
        own = self if self.target or self.target_activity else replace(self, target="complication")
        return replace(own.read(simulate(cases)), simulated=True)

    def downloaded(self, url: str) -> Cohort:
        return self.read(download({"log.xes.gz": url}, "event-log") / "log.xes.gz")

    def read(self, data: Data, *, labelled: bool = True, like: Schema | None = None) -> Cohort:
        if labelled and (self.target is None) == (self.target_activity is None):
            raise InputError("Set either data.target (a case attribute) or data.target_activity.")
        if self.target_activity and (self.target_time or self.target_type not in (None, "classes")):
            raise InputError(
                "data.target_activity is a yes or no. Use data.target for other types."
            )
        if self.target_activity is not None and self.prefix is None:
            raise InputError("data.target_activity needs data.prefix, the events to predict from.")
        if self.cleaning not in CLEANINGS:
            raise InputError(f"data.cleaning cannot be '{self.cleaning}'. Give bpic2011 or null.")
        if isinstance(data, pd.DataFrame):
            return self._prepare(data, labelled, like)
        file = one_file(data, SUFFIXES)
        if not labelled:
            return self._prepare(file, labelled, like)
        return cached([file], (self, like), lambda: self._prepare(file, labelled, like))

    def _prepare(self, data: Path | pd.DataFrame, labelled: bool, like: Schema | None) -> Cohort:
        roles = {self.target: "the outcome", self.id: "the patient", self.split: "the split"}
        roles[self.target_time] = "the follow-up time"
        taken = {_own(name): role for name, role in roles.items() if name is not None}
        static = [f.name for f in like.static] if like else list(map(_own, self.static or ()))
        series = [f.name for f in like.series] if like else list(map(_own, self.attributes or ()))
        names = {"case": self.case, "activity": self.activity, "time": self.time}
        log = read_log(data, names, self.dialect, [*taken, *static], series)
        if not set(LIFECYCLE) & set(series):
            log = log.completed()
        log = CLEANINGS[self.cleaning](log, labelled)
        activities = set(map(fold_name, log.events.categories(ACTIVITY).categories))
        log = self._without_dropped(log, labelled)
        task, outcomes = like.task if like else None, dict[str, Any]()
        if labelled:
            log, task, outcomes = self._label(log, task)
        assert task is not None
        if self.prefix is not None:
            if not labelled and (short := int((np.bincount(log.case_of) < self.prefix).sum())):
                logging.getLogger("wardlight").warning(
                    f"{short} cases have fewer than the {self.prefix} events that the model reads."
                )
            log = log.keeping(log.position < self.prefix, "", "after the prefix")
            log.notes.append(f"Only the first {self.prefix} events of each case are inputs.")

        if log.unused:
            causes = "; ".join(f"{count} {cause}" for cause, count in log.unused.items())
            log.notes.append(f"{len(log.case_of)} events are used. These are not: {causes}.")

        owner, patients = self._patients(log, taken, like is None) if labelled else (None, log.ids)
        if owner is None:
            log.notes.append(
                "No attribute names the patient, so each case counts as one (see data.id)."
            )
        else:
            taken[owner] = "the patient"
        audit = {log.cases.written[name]: role for name, role in taken.items() if name in log.cases}
        if like is None:
            of_events, of_cases = self._choose(log, taken, audit, activities, patients)
        else:
            of_events = [f for f in like.series if f.name in log.events and f.name != ELAPSED]
            of_cases = [f for f in like.static if f.name in log.cases]
        event_features, events = read_features(log.events, of_events, audit, like is not None)
        case_features, cases = read_features(log.cases, of_cases, audit, like is not None)
        if log.days is not None:
            event_features += (Feature(ELAPSED, "Time since the first event", "days"),)
            events = np.column_stack([events, log.days.astype(np.float32)])
        cohort = Cohort(
            Schema(task.of_kind(TraceTask), case_features, event_features),
            ids=log.ids,
            patients=patients,
            offsets=np.r_[0, np.cumsum(np.bincount(log.case_of))],
            static=cases,
            series=events,
            **outcomes,
            sets=read_sets(log.cases, _own(self.split) if self.split and like is None else None),
            notes=log.notes,
            exclusions=log.exclusions,
            audit=audit,
        )
        if like is None:
            # What precedes a target activity is known in time, however telling it is.
            known = [*self.columns.keep, *[ACTIVITY] * (self.target_activity is not None)]
            refuse_leaks(cohort, log.cases.written, [_own(name) for name in known])
        return cohort

    def _without_dropped(self, log: Log, labelled: bool) -> Log:
        """`data.drop` names activities as well as attributes."""
        names = {
            n for n in map(_own, self.columns.drop) if n not in log.events and n not in log.cases
        }
        activities = log.events.categories(ACTIVITY)
        dropped = np.asarray(activities.map(fold_name, "ignore").isin(names))
        reason = "cases with only activities in data.drop"
        kept = log.keeping(~dropped, reason, "of activities in data.drop")
        if len(kept.ids) < len(log.ids) and not (labelled and len(kept.ids)):
            case = np.setdiff1d(log.ids, kept.ids)[0]
            raise InputError(f"Case '{case}' has only activities in data.drop. Remove that case.")
        return kept

    def _patients(
        self, log: Log, taken: dict[str, str], is_first: bool
    ) -> tuple[str | None, np.ndarray]:
        own, given = self.columns.renamed(_own), None if self.id is None else _own(self.id)
        settled = (*own.drop, *own.categorical, *map(_own, self.static or ())) if is_first else None
        owner, patients = find_patients(log.cases, given, (*taken, *own.keep), settled)
        return owner, log.ids if patients is None else patients

    def _label(self, log: Log, task: Task | None) -> tuple[Log, Task, dict[str, Any]]:
        if self.target is not None:
            target, time = _own(self.target), self.target_time and _own(self.target_time)
            found = read_target(
                log.cases,
                target,
                positive=self.positive,
                target_type=self.target_type,
                time=time,
                known=task,
            )
            task = task or described(found.task, self.columns.renamed(_own), target, time)
            kept, reason = found.labels >= 0, "cases with no outcome"
        else:
            activities, wanted = log.events.categories(ACTIVITY), str(self.target_activity)
            is_target = np.asarray(activities.map(fold_name, "ignore") == fold_name(wanted))
            if task is None and not is_target.any():
                hint = suggest(wanted, activities.categories)
                raise InputError(f"data.target_activity: the log has no '{wanted}'. {hint}")
            assert self.prefix is not None
            early = is_target & (log.position < self.prefix)
            labels = (np.bincount(log.case_of, is_target) > 0).astype(np.int64)
            outcome = f"{wanted} after the first {self.prefix} events"
            task = task or TraceTask(outcome, ("0", "1"))
            kept, reason = (
                np.bincount(log.case_of, early) == 0,
                "cases that met the target within the prefix",
            )
            # A shorter case is over, which nobody would know at the time of prediction.
            whole = np.bincount(log.case_of) >= self.prefix
            if not (kept & whole).any():
                raise InputError("No case is left after data.prefix events. Use a shorter prefix.")
            log, labels, kept = log.keeping(kept[log.case_of], reason), labels[kept], whole[kept]
            found, reason = Target(task, labels), "cases with fewer events than the prefix"
        return log.keeping(kept[log.case_of], reason), task, found.of_rows(kept)

    def _choose(
        self,
        log: Log,
        taken: dict[str, str],
        audit: dict[str, str],
        activities: set[str],
        patients: np.ndarray,
    ) -> tuple[list[Feature], list[Feature]]:
        columns = self.columns.renamed(_own)
        drop, keep = (tuple(set(names) - activities) for names in (columns.drop, columns.keep))
        replace(columns, drop=drop, keep=keep).check(log.events, log.cases)
        static = () if self.static is None and self.prefix is not None else self.static
        chosen = []
        for table, asked in ((log.events, self.attributes), (log.cases, static)):
            names = [name for name in table.frame if name not in (*taken, ACTIVITY, ELAPSED)]
            for name in asked or ():
                table.require(_own(name))
            if asked is not None:
                key = "attributes" if table is log.events else "static"
                unused = set(names) - set(map(_own, asked))
                audit |= {
                    table.written[name]: f"not used: not in data.{key}"
                    for name in names
                    if name in unused
                }
                names = [name for name in names if name not in unused]
            elif table is log.events:
                for name in (name for name in LIFECYCLE if name in names):
                    audit[table.written[name]] = "not used: joins an activity's start to its end"
                    names.remove(name)
            owners = patients[log.case_of] if table is log.events else patients
            chosen.append(columns.choose(table, sorted(names), audit, owners))
        for feature in list(chosen[0]):
            is_asked = feature.name in columns.keep + columns.categorical
            if feature.categories is not None and not is_asked and is_free_text(log, feature.name):
                audit[log.events.written[feature.name]] = "not used: free text or names"
                chosen[0].remove(feature)
        return [Feature(ACTIVITY, "Activity", categories=()), *chosen[0]], chosen[1]
