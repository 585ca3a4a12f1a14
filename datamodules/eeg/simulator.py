"""Background EEG with spike-wave bursts at known times and channels."""

import numpy as np

from datamodules.eeg.recording import Mark, Recording, Signal

CHANNELS = ("FP1-F7", "F7-T7", "T7-P7", "P7-O1", "FP2-F8", "F8-T8", "T8-P8", "P8-O2")
RATE = 128
PATIENTS = 20
SECONDS_APART = 20


def simulate(seconds: int = 4000, seed: int = 0) -> list[Recording]:
    """`seconds` in all. There are also slow waves as large as a burst, which mean nothing."""
    rng = np.random.default_rng(seed)
    each = max(seconds // PATIENTS, SECONDS_APART)
    return [_recording(f"patient{number:02d}", each, rng) for number in range(PATIENTS)]


def _recording(name: str, seconds: int, rng: np.random.Generator) -> Recording:
    time = np.arange(seconds * RATE) / RATE
    hertz = np.fft.rfftfreq(len(time), 1 / RATE)
    alpha = 0.4 * np.exp(-((hertz - rng.uniform(8, 12)) ** 2))
    spectrum = np.fft.rfft(rng.normal(size=(len(CHANNELS), len(time)))) * (1 / (1 + hertz) + alpha)
    signals = np.fft.irfft(spectrum)
    signals *= rng.uniform(15, 30) / signals.std()
    marks = []
    for earliest in range(0, seconds - SECONDS_APART + 1, SECONDS_APART):
        onset = earliest + rng.uniform(1, SECONDS_APART - 6)
        end, first = onset + rng.uniform(2, 5), rng.integers(len(CHANNELS) - 1)
        phase = (time - onset) * rng.uniform(2.5, 3.5) % 1
        spike_wave = 1.6 * np.exp(-(((phase - 0.1) / 0.04) ** 2)) - 0.7 * np.sin(2 * np.pi * phase)
        during = (time >= onset) & (time < end)
        signals[first : first + 2] += rng.uniform(60, 110) * spike_wave * during
        marks.append(Mark(onset, end, CHANNELS[first : first + 2]))
        blink = np.exp(-(((time - earliest - rng.uniform(0, SECONDS_APART)) / 0.2) ** 2))
        signals[rng.integers(len(CHANNELS))] += rng.uniform(100, 200) * blink
    named = {label: Signal.of(own, RATE) for label, own in zip(CHANNELS, signals, strict=True)}
    return Recording(name, name, named, marks)
