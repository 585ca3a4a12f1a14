"""One recording: its channels by their standard names, read a stretch at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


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
    signals: dict[str, Signal]
    """Every channel in volts, since a user or a trained model may ask for any of them."""
    marks: list[Mark] = field(default_factory=list)
    annotations: list[tuple[float, float | None, str]] = field(default_factory=list)
    """(onset, duration, text) as the file has them."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The channels that are no inputs by default, and why."""
    units: dict[str, str] = field(default_factory=dict)
    """Of the channels that are not in volts."""

    @property
    def eeg(self) -> list[str]:
        return [name for name in self.signals if name not in self.left_out]

    @property
    def seconds(self) -> float:
        return min(signal.samples / signal.rate for signal in self.signals.values())
