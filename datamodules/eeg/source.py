"""Where EEG comes from: its files, their marks, and whose they are."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError, suggest
from datamodules.core.names import fold_name
from datamodules.core.schema import Schema
from datamodules.core.source import Data, existing, patients_by_pattern
from datamodules.core.task import SignalTask
from datamodules.eeg import bonn, marks
from datamodules.eeg.channels import channel_name
from datamodules.eeg.edf import is_recording, read_recording
from datamodules.eeg.recording import Mark, Recording
from datamodules.eeg.simulator import simulate
from datamodules.eeg.windows import cut, window_task
from datamodules.io.cache import cached
from datamodules.io.folders import Folder
from datamodules.io.tables import Dialect

STANDARD_NAME = re.compile(r"(?<![a-z])(sub-[a-z0-9]+|chb\d\d)", re.IGNORECASE)
NUMBERED = re.compile(r"[^\W\d_]*[\s_-]?\d+")
SAME_PATIENT = {"chb21": "chb01"}
"""CHB-MIT recorded one child twice."""
UNUSED = "files that are no EDF or BDF recording, nor the marks of one"


@dataclass(frozen=True)
class EegSource:
    window: float = 4.0
    """Seconds."""
    rate: float = 128.0
    channels: tuple[str, ...] = ()
    """By default, those that at least half of the recordings have."""
    id: str | None = None
    """A regular expression that finds the patient in a recording's path."""
    positive: str | None = None
    """The word that marks a seizure in annotations, if it is none of the usual ones."""
    dialect: Dialect = field(default_factory=Dialect)

    def simulated(self, cases: int = 1000) -> Cohort:
        return replace(self._cut(simulate(int(cases * self.window)), None), simulated=True)

    def read(self, data: Data, *, labelled: bool = True, like: Schema | None = None) -> Cohort:
        """Marks are read wherever there are any, so that explanations can be drawn beside them."""
        if isinstance(data, pd.DataFrame):
            raise InputError("EEG is read from EDF or BDF files. Give a path, not a DataFrame.")
        path = existing(data)
        folder = Folder.at(path)
        files = list(filter(is_recording, folder.files))
        if not files and (segments := bonn.segments_among(folder.files)):
            cohort = self._cut(bonn.read_segments(segments), like)
            left_out = folder.left_out(segments, "files that are no Bonn segment")
            return replace(cohort, notes=bonn.NOTES, exclusions=cohort.exclusions | left_out)
        if not files:
            raise InputError(f"{path} holds no EDF or BDF file. Check the path, or export to EDF.")
        names = _names(files, path if path.is_dir() else path.parent)
        summaries = sorted(s for own in {f.parent for f in files} for s in own.glob("*summary.txt"))
        summaries = [file for file in summaries if not file.name.startswith(".")]
        tables = [table for table in map(marks.events_file, files) if table]
        left_out = folder.left_out([*files, *tables, *summaries], UNUSED)

        def prepare() -> Cohort:
            recordings = list(map(read_recording, files, names, strict=True))
            notes = [
                self._mark(recordings, files, summaries, labelled),
                self._assign(recordings, labelled),
            ]
            if labelled and like is None and not any(each.marks for each in recordings):
                texts = sorted({text for each in recordings for *_, text in each.annotations})
                raise InputError(
                    f"{path} has no seizure marks. Add annotations, a summary file or "
                    f"NAME_events.tsv, or give the marks' word in data.positive. Found: {texts[:8]}"
                )
            said = Counter(text for each in recordings for *_, text in each.annotations)
            audit = {
                text: f"a seizure, in {count} annotations"
                for text, count in said.most_common()
                if marks.is_seizure(text, self.positive)
            }
            cohort = self._cut(recordings, like)
            return replace(
                cohort,
                notes=notes + cohort.notes,
                audit=audit | cohort.audit,
                exclusions=cohort.exclusions | left_out,
            )

        if not labelled:
            return prepare()
        unread = filter(None, map(marks.unread_beside, files))
        key = self, like, names, left_out
        return cached([*files, *tables, *unread, *summaries], key, prepare)

    def _mark(
        self, recordings: list[Recording], files: list[Path], summaries: list[Path], labelled: bool
    ) -> str:
        listed = {
            (summary.parent, name): own
            for summary in summaries
            for name, own in marks.from_summary(summary, self.dialect).items()
        }
        for recording, file in zip(recordings, files, strict=True):
            try:
                recording.marks = self._marks_of(
                    recording, file, listed.get((file.parent, fold_name(file.name)), [])
                )
                is_listed = (file.parent, fold_name(file.name)) in listed or marks.events_file(file)
                if not (recording.marks or is_listed) and (other := marks.unread_beside(file)):
                    raise InputError(
                        f"{other} may hold marks, and cannot be read. Write them to "
                        f"{file.stem}_events.tsv, with onset, duration and trial_type, or move it."
                    )
            except InputError as error:
                if labelled:
                    raise
                logging.getLogger("wardlight").warning(f"Its marks are not drawn. {error}")
        counts = [len(each.marks) for each in recordings]
        return (
            f"{sum(counts)} seizures are marked in {len(counts)} recordings. The {counts.count(0)} "
            "with no mark count as free of seizures."
        )

    def _marks_of(self, recording: Recording, file: Path, listed: list[Mark]) -> list[Mark]:
        found = listed + marks.from_events(recording.annotations, self.positive, file)
        if table := marks.events_file(file):
            found += marks.from_table(table, self.positive, self.dialect)
        for mark in (m for m in found if not m.onset < min(m.end, recording.seconds)):
            raise InputError(
                f"{file} lasts {recording.seconds:g} s, but has a seizure from {mark.onset:g} to "
                f"{mark.end:g} s. Give marks in seconds from its start."
            )
        return sorted(set(found))

    def _assign(self, recordings: list[Recording], labelled: bool) -> str:
        """Name each recording's patient, and say how."""
        names, codes = ([getattr(r, key) for r in recordings] for key in ("name", "patient"))
        standard = [match[1].lower() for match in map(STANDARD_NAME.search, names) if match]
        if self.id is not None and labelled:
            how, found = "data.id", patients_by_pattern(self.id, names)
        elif len(standard) == len(names):
            how, found = "their BIDS or CHB-MIT names", [SAME_PATIENT.get(p, p) for p in standard]
        elif len(set(codes)) > 1 and not {"", "X"} & set(codes):
            how, found = "the code in each file's header", codes
        else:
            how = "the number that begins each path (set data.id if that is wrong)"
            found = [match[0] if (match := NUMBERED.match(name)) else "" for name in names]
            if "" in found and labelled and len(names) > 1:
                raise InputError(
                    f"Whose is {names[found.index('')]}? Give data.id, a regular expression that "
                    "finds the patient in a path: '^[^/]+' for the folder, or '.+' for the file."
                )
            found = [patient or name for patient, name in zip(found, names, strict=True)]
        for recording, patient in zip(recordings, found, strict=True):
            recording.patient = patient
        return f"{len(set(found))} patients are told apart by {how}."

    def _cut(self, recordings: list[Recording], like: Schema | None) -> Cohort:
        channels = self._channels(recordings, like)
        for each in recordings:
            for name in (n for n in channels if n in each.units and n not in each.signals):
                raise InputError(
                    f"{each.name} has {name} in '{each.units[name]}', which is no voltage. "
                    "Export it in µV, or name the other channels in data.channels."
                )
            if not set(channels) & set(each.signals):
                raise InputError(
                    f"{each.name} has the channels {', '.join(list(each.signals)[:4])} ..., and "
                    f"none of {', '.join(channels[:4])} ... "
                    "Export it in that montage, or remove it."
                )
        present = {name: "it is not asked for" for each in recordings for name in each.signals}
        task = window_task(self.window, self.rate) if like is None else cast(SignalTask, like.task)
        cohort = cut(recordings, [name for name in channels if name in present], task)
        if like is None and not self.channels:
            present = dict.fromkeys(present, "under half of the recordings have it")
        causes = present | {n: why for each in recordings for n, why in each.left_out.items()}
        unused = {name: f"left out: {why}" for name, why in causes.items() if name not in channels}
        note = f"These channels are no inputs (see data.channels): {', '.join(unused)}."
        return replace(cohort, audit=unused, notes=[note] * bool(unused))

    def _channels(self, recordings: list[Recording], like: Schema | None) -> list[str]:
        if like is not None:
            return [feature.name for feature in like.series]
        known = list(dict.fromkeys(n for each in recordings for n in (*each.signals, *each.units)))
        named = list(dict.fromkeys(map(channel_name, self.channels)))
        for name in (name for name in named if name not in known):
            raise InputError(f"data.channels: no recording has {name}. {suggest(name, known)}")
        counts = Counter(name for each in recordings for name in each.eeg)
        channels = named or [n for n, count in counts.items() if 2 * count >= len(recordings)]
        if not channels:
            raise InputError(
                "No EEG channel is in half of the recordings. Name the inputs in data.channels, "
                f"from {', '.join(known[:25])}."
            )
        return channels


def _names(files: list[Path], root: Path) -> list[str]:
    names: dict[str, Path] = {}
    for file in files:
        first = names.setdefault(file.relative_to(root).with_suffix("").as_posix(), file)
        if first != file:
            raise InputError(f"{first} and {file.name} may be one recording. Rename or remove one.")
    return list(names)
