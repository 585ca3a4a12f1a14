"""The Bonn segments (Andrzejak et al. 2001): text files of one channel, of which set S is ictal."""

import re
from pathlib import Path

import numpy as np

from datamodules.core.errors import InputError
from datamodules.eeg.recording import Mark, Recording, Signal
from datamodules.io.archives import read_small_files

RECORD = re.compile(r"[ZONFS]\d+\.txt", re.IGNORECASE)
ARCHIVE = re.compile(r"[ZONFS]\.zip", re.IGNORECASE)
RATE = 173.61
NOTES = [
    "The set names no patients, so the split is by segment, and a patient's segments are on both "
    "sides of it. Scores on new patients would be lower.",
    "Data: Andrzejak et al. 2001, for research and education only.",
]


def segments_among(files: list[Path]) -> list[Path]:
    return [file for file in files if RECORD.fullmatch(file.name) or ARCHIVE.fullmatch(file.name)]


def read_segments(files: list[Path]) -> list[Recording]:
    recordings = []
    for name, text in sorted(read_small_files(files, RECORD, ARCHIVE).items()):
        try:
            values = np.array(text.split(), dtype=np.int64).astype(np.float32)
        except ValueError as error:
            raise InputError(f"{name}.txt must hold one integer on each line.") from error
        marks = [Mark(0, len(values) / RATE)] * (name[0].upper() == "S")
        recordings.append(Recording(name, name, {"EEG": Signal.of(values, RATE)}, marks))
    return recordings
