"""EDF and BDF files, which differ only in having 16 or 24 bits for a sample."""

import warnings
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from datamodules.core.errors import InputError
from datamodules.eeg.channels import channel_name, eeg_among, microvolts
from datamodules.eeg.recording import Recording, Signal
from datamodules.io.folders import first_bytes

if TYPE_CHECKING:
    from edfio import Bdf, BdfSignal, Edf, EdfSignal

EDF, BDF = b"0       ", b"\xffBIOSEMI"
"""How the files begin."""
HEADER = 256
"""Bytes for the file, and as many again for each signal."""
FIELDS = (16, 80, 8, 8, 8, 8, 8, 80, 8, 32)
"""The widths of a signal's fields. The header lists each field for all signals in turn."""
LABEL, SAMPLES = 0, 8
"""Positions in `FIELDS`."""


def is_recording(file: Path) -> bool:
    suffix = file.suffix.lower()
    return suffix in (".edf", ".bdf") or (
        suffix in ("", ".rec") and first_bytes(file, len(EDF)) in (EDF, BDF)
    )


class EdfFile:
    """Hands edfio a part of a file at a time.

    By itself, edfio holds all of a BDF file in memory, and keeps every EDF file open.
    """

    def __init__(self, file: Path) -> None:
        self.file, self.header = file, first_bytes(file, HEADER)
        count = int(self.header[252:].strip(b"\0 "))
        described = first_bytes(file, HEADER * (1 + count))[HEADER:]
        self.fields = [
            [described[count * start + i * width :][:width] for i in range(count)]
            for start, width in zip(accumulate(FIELDS, initial=0), FIELDS, strict=False)
        ]
        self.samples = [int(field.strip(b"\0 ")) for field in self.fields[SAMPLES]]
        self.is_bdf = self.header.startswith(BDF)
        self.edges = np.cumsum([0, *self.samples]) * (3 if self.is_bdf else 2)
        self.offset = HEADER * (1 + count)
        self.records, rest = divmod(file.stat().st_size - self.offset, int(self.edges[-1]))
        # A header may leave the number of records open, and that alone is no damage.
        if rest or int(self.header[236:244].strip(b"\0 ")) not in (-1, self.records):
            raise ValueError("The file's size differs from what its header says.")

    def part(self, signals: Sequence[int], first: int, stop: int) -> Edf | Bdf:
        """These signals in the records from `first` to `stop`, as a file of their own."""
        import edfio

        header = bytearray(self.header)
        header[184:192] = b"%-8d" % (HEADER * (1 + len(signals)))
        header[236:244] = b"%-8d" % (stop - first)
        header[252:256] = b"%-4d" % len(signals)
        header += b"".join(field[i] for field in self.fields for i in signals)
        shape = self.records, int(self.edges[-1])
        records = np.memmap(self.file, np.uint8, "r", self.offset, shape)[first:stop]
        data = np.hstack([records[:, self.edges[i] : self.edges[i + 1]] for i in signals])
        read = edfio.read_bdf if self.is_bdf else edfio.read_edf
        return read(bytes(header) + data.tobytes(), header_encoding="latin-1")

    def values(self, signal: int, factor: float, start: int, stop: int) -> np.ndarray:
        size = self.samples[signal]
        first, skipped = divmod(int(start), size)
        part = self.part([signal], first, min(-(-int(stop) // size), self.records))
        return factor * part.signals[0].data[skipped : skipped + stop - start]


def read_recording(file: Path, name: str) -> Recording:
    """Only the header and the annotations are read now. A label that repeats counts once."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _recording(EdfFile(file), name)
    except (ValueError, IndexError, ArithmeticError) as error:
        raise InputError(
            f"{file} is damaged, cut off, or no EDF file or BDF file. Copy it again."
        ) from error


def _recording(edf: EdfFile, name: str) -> Recording:
    labels = edf.fields[LABEL]
    notes = [i for i, label in enumerate(labels) if label[1:].startswith(b"DF Annotations")]
    others = [i for i in range(len(labels)) if i not in notes and edf.samples[i]]
    head = edf.part(others or notes, 0, 1)
    recording = Recording(name, head.local_patient_identification.strip(), {})
    if head.reserved.startswith(("EDF+", "BDF+")):
        recording.patient = recording.patient.partition(" ")[0]
    if notes:
        timed = edf.part(notes, 0, edf.records)
        if head.reserved.startswith(("EDF+D", "BDF+D")) and not timed.is_continuous:
            raise InputError(f"{edf.file} has gaps (EDF+D). Export each continuous part as a file.")
        recording.annotations = [(a.onset, a.duration, a.text) for a in timed.annotations]
    read = {}
    signals: Sequence[EdfSignal | BdfSignal] = head.signals
    for index, signal in zip(others, signals, strict=True):
        channel, factor = channel_name(signal.label), microvolts(signal.physical_dimension)
        if channel in recording.signals:
            continue
        if signal.physical_min == signal.physical_max or signal.digital_min == signal.digital_max:
            recording.left_out[channel] = "its header gives it no range"
        elif factor is None:
            recording.units[channel] = signal.physical_dimension
            recording.left_out[channel] = f"its unit, '{signal.physical_dimension}', is no voltage"
        else:
            samples, values = edf.samples[index] * edf.records, partial(edf.values, index, factor)
            recording.signals[channel] = Signal(signal.sampling_frequency, samples, values)
            recording.left_out[channel] = "it is no EEG"
            read[signal.label] = channel
    for label in eeg_among(read):
        del recording.left_out[read[label]]
    if not recording.signals:
        units = ", ".join(sorted(set(recording.units.values()))) or "none"
        raise InputError(
            f"{edf.file} has no channel in volts (its units: {units}). "
            "Export it in µV, or remove it."
        )
    return recording
