"""A prepared data set: ragged arrays that are memory-mapped from the cache."""

import hashlib
import json
from collections import Counter
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, SupportsIndex, cast

import numpy as np
import pandas as pd

from datamodules.core.schema import Feature, Schema
from datamodules.core.task import SignalTask, frozen


@dataclass
class Cohort:
    """Cases in raw units. The steps of case `i` are the rows `offsets[i]:offsets[i + 1]`."""

    layout: Schema
    """The columns as the source describes them, with nothing fitted."""
    ids: np.ndarray
    patients: np.ndarray
    offsets: np.ndarray
    static: np.ndarray
    """[case, static feature]"""
    series: np.ndarray
    """[row, series feature]"""
    labels: np.ndarray | None = None
    """[row] for an hourly task, with `NO_LABEL` at hours that have none; else [case]."""
    values: np.ndarray | None = None
    """Beside each label, the number to predict (the label is then 0) or the follow-up time."""
    event_time: np.ndarray | None = None
    """[case] hours from admission to the event, where it is known."""
    start: np.ndarray | None = None
    """[case] in seconds: of hour 0 since 1970, if there are dates, or of a window in its file."""
    concepts: np.ndarray | None = None
    """[row, concept] the worst score in the coming window."""
    concepts_exact: np.ndarray | None = None
    concepts_past: np.ndarray | None = None
    """[row, concept] the worst score in the window that has just ended."""
    sets: np.ndarray | None = None
    """[case] the user's own split: the name of a part or a site, or a time."""
    marks: np.ndarray | None = None
    """[row, series feature or 1] the seizure or lesion that experts marked."""
    recordings: np.ndarray | None = None
    """[case] the recording that a window is cut from."""
    groups: tuple[Feature, ...] = ()
    """Columns that are no inputs, and only divide the scores into subgroups."""
    group_values: np.ndarray | None = None
    """[case, group]"""
    flow: dict[str, int] = field(default_factory=dict)
    """The cases at the start, and then those that each step leaves out, in order."""
    simulated: bool = False
    notes: list[str] = field(default_factory=list)
    exclusions: dict[str, int] = field(default_factory=dict)
    audit: dict[str, str] = field(default_factory=dict)
    """Each of the file's columns, and how it was read."""
    folder: Path | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def rows(self, cases: np.ndarray) -> np.ndarray:
        """The rows of these cases, one case after another."""
        return spans(self.offsets, cases)[0]

    def outcomes(self) -> np.ndarray:
        """[case] the class of each case: for an hourly task, whether any hour is an event."""
        assert self.labels is not None
        starts = self.layout.task.label_offsets(self.offsets)[:-1]
        if self.layout.task.target_type == "number":
            assert self.values is not None
            highest = np.maximum.reduceat(np.where(self.labels < 0, -np.inf, self.values), starts)
            return 2 * highest.argsort(kind="stable").argsort() // len(self)
        return np.maximum.reduceat(self.labels, starts)

    def class_counts(self) -> dict[str, int]:
        classes = self.layout.task.classes
        counts = np.bincount(self.outcomes(), minlength=len(classes)).tolist()
        return dict(zip(classes, counts, strict=True))

    def with_observed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add each concept's target, its past, and whether it is exact, by `id` and `hour`."""
        assert self.concepts is not None and self.concepts_past is not None
        assert self.concepts_exact is not None
        rows = self.offsets[pd.Index(self.ids).get_indexer(table["id"])] + table["hour"].to_numpy()
        added = {"exact": self.concepts_exact[rows]}
        for i, concept in enumerate(self.layout.task.concepts):
            added[f"observed_{concept.name}"] = self.concepts[rows, i]
            added[f"past_{concept.name}"] = self.concepts_past[rows, i]
        return table.assign(**added)

    def named(self, table: pd.DataFrame) -> pd.DataFrame:
        """A prediction table as it is written: ids for positions, and classes as plain text."""
        named = table.astype(dict.fromkeys(table.select_dtypes("category"), "str"))
        cases = table["case"].to_numpy()
        named["case"] = self.ids[cases]
        if self.recordings is not None and self.start is not None:
            task = cast(SignalTask, self.layout.task)
            named.insert(1, "recording", self.recordings[cases])
            named.insert(2, "start", self.start[cases])
            named.insert(3, "end", self.start[cases] + task.grid[0] / task.rate)
        return named.rename(columns={"case": "id"})

    def digest(self) -> str:
        """Changes if any input, label or id does."""
        digest = hashlib.sha256()
        for array in (
            self.ids,
            self.patients,
            self.offsets,
            self.static,
            self.series,
            self.labels,
            self.values,
        ):
            digest.update(np.ravel(() if array is None else array).view(np.uint8).data)
        return digest.hexdigest()

    @classmethod
    def of_rows(cls, layout: Schema, static: np.ndarray, **fields: Any) -> Cohort:
        """A cohort with static features alone: each case has one step, and no series."""
        steps = np.empty((len(static), 0), dtype=np.float32)
        offsets = np.arange(len(static) + 1)
        return cls(
            layout, static=static.astype(np.float32), series=steps, offsets=offsets, **fields
        )

    @classmethod
    def joined(cls, parts: list[Cohort]) -> Cohort:
        """Cohorts of the same layout, one after another. The parts are emptied to save memory."""
        lengths = np.concatenate([part.lengths for part in parts])
        exclusions = sum((Counter(part.exclusions) for part in parts), Counter[str]())
        whole = replace(parts[0], offsets=np.r_[0, np.cumsum(lengths)], exclusions=dict(exclusions))
        for name in (f.name for f in fields(cls) if f.name != "offsets"):
            if isinstance(getattr(whole, name), np.ndarray):
                setattr(whole, name, np.concatenate([vars(part).pop(name) for part in parts]))
        return whole

    def save(self, folder: Path) -> None:
        folder.mkdir()
        described: dict[str, Any] = {"layout": self.layout.to_dict()}
        for name in (f.name for f in fields(self) if f.init and f.name != "layout"):
            value = getattr(self, name)
            if isinstance(value, np.ndarray):
                np.save(folder / f"{name}.npy", value, allow_pickle=False)
            else:
                described[name] = value
        described["groups"] = list(map(asdict, self.groups))
        (folder / "cohort.json").write_text(json.dumps(described))

    @classmethod
    def load(cls, folder: Path) -> Cohort:
        described = json.loads((folder / "cohort.json").read_text())
        described["layout"] = Schema.from_dict(described["layout"])
        described["groups"] = tuple(Feature(**frozen(each)) for each in described["groups"])
        for name in (f.name for f in fields(cls) if f.init and f.name not in described):
            described[name] = np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
        cohort = cls(**described)
        cohort.folder = folder
        return cohort

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A loader's worker maps the same files, and gets no copy of them."""
        return (Cohort.load, (self.folder,)) if self.folder else super().__reduce_ex__(protocol)


def spans(offsets: np.ndarray, cases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of these cases, one case after another, and how many each has."""
    starts = offsets[cases]
    lengths = offsets[cases + 1] - starts
    rows = np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    return rows, lengths
