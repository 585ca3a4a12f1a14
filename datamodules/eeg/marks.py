"""Seizure marks, from EDF+ annotations, a CHB-MIT summary or a BIDS events table."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.eeg.channels import channel_name
from datamodules.eeg.recording import Mark
from datamodules.io.files import read_table
from datamodules.io.tables import Dialect

WORD = r"(seiz|(?<![a-z])sz(?![a-z])|ictal)"
SEIZURE = re.compile(WORD)
NO_SEIZURE = re.compile(
    rf"(?<![a-z])((non|pre|post|inter|anti|peri)[\W_]*|(no|not|without)[\W_]+([a-z]+[\W_]+){{0,2}})"
    rf"{WORD}|{WORD}[a-z]*[_-]?(free|button)"
)
ENDS = re.compile(r"(?<![a-z])(end(s|ed)?|offset|stop(s|ped)?)(?![a-z])")
INSTANT = 2.0
"""Seconds. Some systems give every annotation a token duration."""
TYPE_COLUMNS = ("trial_type", "eventtype", "event_type", "description", "label", "value")
OTHER_MARKS = (
    r"(\.[eb]df|[-_. ](annot|event|label|mark|seiz|sz)[a-z]*)?"
    r"\.([ct]sv\w*|tse\w*|txt|xlsx|seizures)"
)
type Event = tuple[float, float | None, str]
"""onset, duration, text"""


def is_seizure(text: str, own_word: str | None) -> bool:
    text = fold_name(text)
    named = fold_name(own_word) in text if own_word else bool(SEIZURE.search(text))
    return named and not NO_SEIZURE.search(text)


def from_events(events: Iterable[Event], own_word: str | None, place: Path) -> list[Mark]:
    """A seizure has a duration, or else an event for its start and one for its end."""
    marks, is_open = list[Mark](), False
    for onset, duration, text in (event for event in events if is_seizure(event[2], own_word)):
        if not ENDS.search(fold_name(text)) or (duration or 0) > INSTANT:
            marks.append(Mark(onset, onset + (duration or 0)))
            is_open = True
        elif is_open:
            marks[-1], is_open = Mark(marks[-1].onset, max(marks[-1].end, onset)), False
        else:
            raise InputError(f"{place}: the seizure that ends at {onset:g} s has no start. Add it.")
    for mark in (mark for mark in marks if mark.end <= mark.onset):
        raise InputError(
            f"{place}: the seizure at {mark.onset:g} s has no duration or end. Add it."
        )
    return marks


def events_file(recording: Path) -> Path | None:
    named = (
        recording.with_name(_stem(recording) + word + suffix)
        for word in ("_events", "_annotations", "_seizures", "_marks", "")
        for suffix in (".tsv", ".csv")
    )
    return next((file for file in named if file.is_file()), None)


def unread_beside(recording: Path) -> Path | None:
    """A file that is named after the recording, and may hold its marks in another form."""
    own, read = re.escape(_stem(recording)), events_file(recording)
    for file in sorted(recording.parent.glob(glob.escape(_stem(recording)) + "[-_. ]*")):
        if file != read and re.fullmatch(own + OTHER_MARKS, file.name, re.IGNORECASE):
            return file
    return None


def _stem(recording: Path) -> str:
    return re.sub(r"_i?eeg$", "", recording.stem)


def from_table(file: Path, own_word: str | None, dialect: Dialect) -> list[Mark]:
    """A table with a header alone is a recording with no events."""
    if len(file.read_bytes().strip().splitlines()) == 1:
        return []
    table = read_table(file, dialect)
    columns = [
        table.categories(name) for name in [n for n in TYPE_COLUMNS if n in table] or TYPE_COLUMNS
    ]
    texts = [
        next((text for text in map(str, row) if is_seizure(text, own_word)), "")
        for row in zip(*columns, strict=True)
    ]
    onsets, durations = table.numbers("onset"), np.nan_to_num(table.numbers("duration"))
    wanted = np.array(texts) != ""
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
        found[fold_name(name)] = list(map(Mark, starts, ends, strict=True))
    if not found:
        raise InputError(f"{file} has no 'File Name:' line. Mend it, or move it away.")
    return found
