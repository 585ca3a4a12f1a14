"""Seizure marks, from EDF+ annotations, a CHB-MIT summary or a BIDS events table."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from datamodules.eeg.recording import Mark, channel_name
from datamodules.errors import InputError
from datamodules.files import read_table
from datamodules.schema import fold_name
from datamodules.tables import Dialect

SEIZURE = re.compile(r"seiz|^sz(?![a-z])|ictal")
NO_SEIZURE = re.compile(r"(?<![a-z])(no|non|not|pre|post|inter)[\W_]*(seiz|sz|ictal)|free")
ENDS = re.compile(r"(?<![a-z])(end(s|ed)?|offset|stop(s|ped)?)(?![a-z])")
TYPE_COLUMNS = ("trial_type", "eventtype", "event_type", "description", "label", "value")
Event = tuple[float, float | None, str]
"""onset, duration, text"""


def is_seizure(text: str, own_word: str | None) -> bool:
    text = fold_name(text)
    named = fold_name(own_word) in text if own_word else bool(SEIZURE.search(text))
    return named and not NO_SEIZURE.search(text)


def from_events(events: Iterable[Event], own_word: str | None, place: Path) -> Iterator[Mark]:
    """A seizure has a duration, or else an event for its start and one for its end."""
    opened: float | None = None
    for onset, duration, text in events:
        if not is_seizure(text, own_word):
            continue
        if ENDS.search(fold_name(text)):
            if opened is not None:
                yield Mark(opened, onset)
            opened = None
        elif duration:
            yield Mark(onset, onset + duration)
        elif opened is None:
            opened = onset
        else:
            break
    if opened is not None:
        raise InputError(f"{place}: the seizure at {opened:g} s has no duration or end. Add one.")


def events_file(recording: Path) -> Path | None:
    stem = re.sub(r"_i?eeg$", "", recording.stem)
    named = (recording.with_name(f"{stem}_events{suffix}") for suffix in (".tsv", ".csv"))
    return next((file for file in named if file.is_file()), None)


def from_table(file: Path, own_word: str | None, dialect: Dialect) -> list[Mark]:
    """A table with a header alone is a recording with no events."""
    if len(file.read_bytes().strip().splitlines()) < 2:
        return []
    table = read_table(file, dialect)
    column = next((name for name in TYPE_COLUMNS if name in table), TYPE_COLUMNS[0])
    texts = table.categories(column).astype(str).tolist()
    onsets, durations = table.numbers("onset"), np.nan_to_num(table.numbers("duration"))
    wanted = np.array([is_seizure(str(text), own_word) for text in texts])
    if (bad := wanted & (np.isnan(onsets) | (durations < 0))).any():
        raise table.error(
            "onset", bad, "begins no seizure. Give its onset and duration in seconds."
        )
    rows = [row for row in np.argsort(onsets, kind="stable") if wanted[row]]
    listed = next((name for name in ("channels", "channel") if name in table), None)
    where: dict[float, set[str]] = {}
    for row, cell in enumerate(table.categories(listed) if listed else ()):
        if wanted[row] and isinstance(cell, str) and fold_name(cell) != "all":
            where.setdefault(onsets[row], set()).update(map(channel_name, re.split("[,;]", cell)))
    marks = from_events([(onsets[i], durations[i], texts[i]) for i in rows], own_word, file)
    return [mark._replace(channels=tuple(sorted(where.get(mark.onset, ())))) for mark in marks]


def from_summary(file: Path, dialect: Dialect) -> dict[str, list[Mark]]:
    """Each recording's folded file name -> its marks."""
    try:
        text = file.read_text(dialect.encoding)
    except UnicodeError as error:
        raise InputError(f"{file} is not UTF-8. Save it so, or set data.encoding.") from error
    found = {}
    for block in re.split(r"(?i)File\s+Name\s*:", text)[1:]:
        name = block.strip().partition("\n")[0].strip()
        starts, ends = (
            [
                float(s.replace(",", "."))
                for s in re.findall(rf"(?i){side}\s+Time\s*:\s*(\d+[.,]?\d*)\s*s", block)
            ]
            for side in ("Start", "End")
        )
        stated = re.search(r"(?i)Seizures\s+in\s+File\s*:\s*(\d+)", block)
        if not stated or not len(starts) == len(ends) == int(stated[1]):
            raise InputError(f"{file}: the seizures of {name} do not match their number. Mend it.")
        found[fold_name(name)] = list(map(Mark, starts, ends))
    if not found:
        raise InputError(f"{file} has no 'File Name:' line. Mend it, or move it away.")
    return found
