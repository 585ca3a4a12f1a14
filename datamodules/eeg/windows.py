"""Recordings -> a cohort of windows, resampled and written to disk a block at a time."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.schema import Feature, Schema
from datamodules.core.task import SignalTask
from datamodules.eeg.recording import Recording, Signal
from datamodules.io.cache import scratch_array

BLOCK_SECONDS = 600
MARGIN_SECONDS = 1
"""Read on both sides of a block, so that the resampling filter leaves no seam."""
SEIZURE_SHARE = 0.1
"""Of a window that must be marked, unless it holds half of a whole mark."""
LARGEST = 60_000
"""µV. Windows are stored in 16 bits, as EDF is."""
CLASSES = ("background", "seizure")


def window_task(seconds: float, rate: float) -> SignalTask:
    if round(seconds * rate) < 32:
        raise InputError("data.window and data.rate give a window under 32 samples. Raise one.")
    return SignalTask("seizure", CLASSES, grid=(round(seconds * rate),), rate=rate)


def cut(recordings: Sequence[Recording], channels: Sequence[str], task: SignalTask) -> Cohort:
    """Each channel of a window is centred on its own mean. One that a recording lacks is NaN.

    The last window is moved back to end with its recording, so that no second goes unscored.
    """
    (size,), rate = task.grid, task.rate
    starts = [_starts(int(each.seconds * rate + 1e-6), size) for each in recordings]
    counts = [len(own) for own in starts]
    if not sum(counts):
        raise InputError(f"No recording lasts a window of {size / rate:g} s. Give longer ones.")
    by_channel = any(mark.channels for each in recordings for mark in each.marks)
    series = scratch_array((sum(counts), size, len(channels)), np.float16)
    marks = scratch_array((sum(counts), size, len(channels) if by_channel else 1), np.bool_)
    labels, first = np.zeros(len(series), dtype=np.int8), 0
    for recording, own in zip(recordings, starts, strict=True):
        for block in np.array_split(own, 1 + int(recording.seconds // BLOCK_SECONDS)):
            if len(block):
                cases, first = slice(first, first + len(block)), first + len(block)
                series[cases] = _signals(recording, channels, block, size, rate)
                seconds = (block[:, None] + np.arange(size) + 0.5) / rate
                labels[cases] = _mark(recording, channels, seconds, rate, marks[cases])
    names = np.repeat([each.name for each in recordings], counts)
    start = np.concatenate(starts) / rate
    whole = np.repeat(np.equal(counts, 1), counts)
    short = counts.count(0)
    return Cohort(
        Schema(task, (), tuple(Feature(name, name, "µV") for name in channels)),
        ids=np.where(whole, names, np.char.add(names, np.char.mod("@%09.2f", start))),
        patients=np.repeat([each.patient for each in recordings], counts),
        offsets=np.arange(len(series) + 1) * size,
        static=np.empty((len(series), 0), dtype=np.float32),
        series=series.reshape(-1, len(channels)),
        labels=labels,
        marks=marks.reshape(-1, marks.shape[2]),
        recordings=names,
        start=start,
        exclusions={"recordings shorter than a window": short} if short else {},
    )


def _starts(samples: int, size: int) -> np.ndarray:
    return np.arange(0, samples, size).clip(max=samples - size)[: samples * (samples >= size)]


def _signals(
    recording: Recording, channels: Sequence[str], starts: np.ndarray, size: int, rate: float
) -> np.ndarray:
    """[window, sample, channel]"""
    windows = np.full((len(channels), len(starts), size), np.nan, dtype=np.float32)
    at = starts[:, None] - starts[0] + np.arange(size)
    for own, name in zip(windows, channels, strict=True):
        if name in recording.signals:
            own[:] = _resampled(recording.signals[name], starts[0], starts[-1] + size, rate)[at]
    windows -= windows.mean(2, keepdims=True)
    return windows.clip(-LARGEST, LARGEST).transpose(1, 2, 0)


def _resampled(signal: Signal, start: int, stop: int, rate: float) -> np.ndarray:
    """The samples from `start` to `stop`, both counted at the new rate."""
    up, down = Fraction(rate / signal.rate).limit_denominator(20_000).as_integer_ratio()
    if up == down:
        return signal.read(start, stop)
    from scipy.signal import resample_poly

    # Reading begins at a sample that both rates share.
    shared = max(0, int((start - MARGIN_SECONDS * rate) // up))
    last = min(signal.samples, int((stop / rate + MARGIN_SECONDS) * signal.rate))
    values = signal.read(shared * down, last)
    resampled = resample_poly(values - values.mean(), up, down, padtype="edge")
    return np.pad(resampled, (0, 2), mode="edge")[start - shared * up : stop - shared * up]


def _mark(
    recording: Recording, channels: Sequence[str], seconds: np.ndarray, rate: float, out: np.ndarray
) -> np.ndarray:
    """Set the marked cells of `out` [window, sample, channel], and return the windows' labels."""
    holds_half = np.zeros(len(seconds), dtype=bool)
    for mark in recording.marks:
        inside = (seconds >= mark.onset) & (seconds < mark.end)
        if inside.any():
            holds_half |= 2 * inside.sum(1) >= (mark.end - mark.onset) * rate
            on = np.isin(channels, mark.channels)
            out |= inside[..., None] & (on if on.any() else True)
    return holds_half | (out.any(2).mean(1) >= SEIZURE_SHARE)
