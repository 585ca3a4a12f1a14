"""One recording: its channels by their standard names, read a stretch at a time."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name

if TYPE_CHECKING:
    from edfio import EdfSignal

MICROVOLTS = {"uv": 1.0, "μv": 1.0, "": 1.0, "mv": 1e3, "v": 1e6, "nv": 1e-3}
"""A blank unit is taken as µV, as EEG systems mean it."""
NOT_EEG = re.compile(
    r"E[CK]G|EOG|EMG|LOC|ROC|RESP|SP?A?O2|PULSE|PHOTIC|VNS|TRIG|STIM|MK|IBI|BURSTS|SUPPR|^HR$|^(-.*)?$"
)
RENAMED = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
"""The 10-20 system's older names."""


class Mark(NamedTuple):
    """A seizure, in seconds from the recording's start. With no `channels` it is on all."""

    onset: float
    end: float
    channels: tuple[str, ...] = ()


class Signal(NamedTuple):
    rate: float
    samples: int
    read: Callable[[int, int], np.ndarray]
    """(first sample, the one after the last) -> µV"""

    @classmethod
    def of(cls, values: np.ndarray, rate: float) -> Signal:
        return cls(rate, len(values), lambda start, stop: values[start:stop])


@dataclass
class Recording:
    name: str
    patient: str
    signals: Mapping[str, Signal]
    marks: list[Mark] = field(default_factory=list)
    annotations: list[tuple[float, float | None, str]] = field(default_factory=list)
    """(onset, duration, text) as the file has them."""

    @property
    def seconds(self) -> float:
        return min(signal.samples / signal.rate for signal in self.signals.values())


def channel_name(label: str) -> str:
    """`EEG T3-Ref`, `t7.` and `T7` are one channel."""
    plain = re.sub(r"^EEG[\s_:-]+|[\s.]", "", label.strip().upper()).replace("–", "-")
    return "-".join(RENAMED.get(part, part) for part in re.sub(r"-REF$", "", plain).split("-"))


def read_edf(file: Path, name: str) -> Recording:
    """Only the header and the annotations are read now. A label that repeats counts once."""
    import edfio

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # A header may leave the number of records open, and that alone is no damage.
            warnings.filterwarnings("error", r"Incomplete data|\w+ header indicates \d")
            edf = edfio.read_edf(file, lazy_load_data=True, header_encoding="latin-1")
        has_gaps = edf.reserved.startswith("EDF+D") and not edf.is_continuous
        annotations = [(each.onset, each.duration, each.text) for each in edf.annotations]
        signals: dict[str, Signal] = {}
        for each in edf.signals:
            label, factor = (
                channel_name(each.label),
                MICROVOLTS.get(fold_name(each.physical_dimension)),
            )
            if factor and not NOT_EEG.search(label) and each.physical_min != each.physical_max:
                samples = each.samples_per_data_record * edf.num_data_records
                signals.setdefault(
                    label, Signal(each.sampling_frequency, samples, _reader(each, factor))
                )
    except (ValueError, IndexError, ArithmeticError, UserWarning) as error:
        raise InputError(f"{file} is damaged, cut off or no EDF file. Copy it again.") from error
    if has_gaps:
        raise InputError(f"{file} has gaps (EDF+D). Export each continuous part as a file.")
    if not signals:
        raise InputError(f"{file} has no EEG channel in volts. Remove it.")
    patient = edf.local_patient_identification.strip()
    if edf.reserved.startswith("EDF+"):
        patient = patient.partition(" ")[0]
    return Recording(name, patient, signals, annotations=annotations)


def _reader(signal: EdfSignal, factor: float) -> Callable[[int, int], np.ndarray]:
    rate = signal.sampling_frequency
    return lambda start, stop: factor * signal.get_data_slice(start / rate, stop / rate)
