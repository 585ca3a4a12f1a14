"""A stay on one axis of hours: the estimate, the organs, the readings and the treatments.

Each track is a few paths of SVG, in hours across and in hundredths of its height down. That is a
hundredth of the size of a Matplotlib figure, so every explained patient can have one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from explain.figures.style import PALETTE
from wardlight.report.patient.ranges import NORMAL, TREATMENTS, normal
from wardlight.report.patient.stay import Stay

VARIABLES = 6
MOST_STOPS = 96
"""Hours that the reader can pick. In a longer stay they are evenly spaced."""
MOST_DOTS = 400
CHARTED_EVERY = 4
"""Hours. A treatment is drawn through shorter gaps in its record."""
ORGAN_COLOURS = (*PALETTE[:6], "#999999")


@dataclass
class Track:
    title: str
    note: str
    low: float
    high: float
    size: str = "reading"
    ends: tuple[str, str] = ("", "")
    """The lowest and the highest value, as they are written beside it."""
    band: tuple[float, float] | None = None
    """The top and the bottom of what is normal."""
    paths: list[tuple[str, str, str]] = field(default_factory=list)
    """Each has its class in the style sheet, its outline, and any colour of its own."""
    legend: dict[str, str] = field(default_factory=dict)

    def height(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(90 - 80 * float(share))

    def draw(self, style: str, values: pd.Series, colour: str = "") -> None:
        points = [f"{hour} {self.height(value)}" for hour, value in values.dropna().items()]
        if points:
            is_line = style == "line"
            outline = "M" + ("L" if is_line else "h0M").join(points) + "h0"
            self.paths.append((style, outline, colour))


@dataclass
class Timeline:
    hours: int
    explained: int
    tracks: list[Track]
    stops: list[tuple[int, float, str]]
    """Each hour that can be picked, how many hours it stands for, and what was known then."""
    ticks: list[int]


def timeline(stay: Stay, average: float | None) -> Timeline:
    hours, shown = len(stay.readings), _shown(stay)
    tracks = [_estimate(stay, average), *_organs(stay)]
    tracks += [_readings(stay, name) for name in shown] + list(_treatments(stay))
    picked = np.union1d(np.linspace(0, hours - 1, min(hours, MOST_STOPS)).round(), [stay.hour])
    edges = np.r_[-0.5, (picked[1:] + picked[:-1]) / 2, hours - 0.5]
    known = _known(stay, shown, picked.astype(int))
    stops = list(zip(picked.astype(int).tolist(), np.diff(edges).tolist(), known, strict=True))
    every = next(step for step in (1, 2, 6, 12, 24, 48, 168, 720, 10**6) if hours / step <= 10)
    return Timeline(hours, stay.hour, tracks, stops, list(range(0, hours, every)))


def _shown(stay: Stay) -> list[str]:
    """The leading organ's findings, and then the variables with the largest effects."""
    largest = stay.effects.abs().sort_values(ascending=False).index
    names = dict.fromkeys([*stay.findings(stay.leading)[:2], *largest])
    return [name for name in names if name not in TREATMENTS][:VARIABLES]


def _estimate(stay: Stay, average: float | None) -> Track:
    show, values = stay.model.outcome.show, stay.estimates
    low, high = min(values.min(), 0), max(values.max(), average or 0)
    note = "" if average is None else f"dotted: the cohort's {show(average)}"
    track = Track("Estimate", note, low, high, "estimate", (show(low) if low else "0", show(high)))
    if average is not None:
        track.paths.append(("level", f"M-1 {track.height(average)}H{len(stay.readings)}", ""))
    track.draw("line", values)
    track.draw("now", values[[stay.hour]])
    return track


def _organs(stay: Stay) -> Iterator[Track]:
    parts = stay.contributions
    if len(parts.columns):
        low, high = min(parts.min().min(), 0), parts.max().max()
        track = Track(
            "Organs",
            "each one's contribution",
            low,
            high,
            "estimate",
            (f"{low:.2g}", f"{high:.2g}"),
        )
        track.paths.append(("level", f"M-1 {track.height(0)}H{len(stay.readings)}", ""))
        colours = dict(
            zip([*(c.name for c in stay.task.concepts), "other"], ORGAN_COLOURS, strict=False)
        )
        for name in parts:
            track.draw("line" if len(parts) > 1 else "now", parts[name], colours[name])
            track.legend[stay.organs[name]] = colours[name]
        yield track


def _readings(stay: Stay, name: str) -> Track:
    feature, values = stay.features[name], stay.readings[name].dropna()
    span = [values.min(), values.max(), *NORMAL.get(name, ())]
    ends = feature.show(min(span), False), feature.show(max(span), False)
    note = ", ".join(filter(None, [feature.unit, normal(name)]))
    track = Track(feature.label, note, min(span), max(span), ends=ends)
    if name in NORMAL:
        track.band = track.height(NORMAL[name][1]) - 2, track.height(NORMAL[name][0]) + 2
    track.draw("line", values, "#999999")
    track.draw("dots", values.iloc[:: 1 + len(values) // MOST_DOTS])
    counted = stay.counted(name)
    track.draw("lowers", values[counted.index[counted < 0].astype(int)])
    track.draw("raises", values[counted.index[counted > 0].astype(int)])
    return track


def _treatments(stay: Stay) -> Iterator[Track]:
    """The hours in which one is recorded as running."""
    for name in (name for name in TREATMENTS if name in stay.readings):
        feature, doses = stay.features[name], stay.readings[name]
        doses = doses.ffill(limit=CHARTED_EVERY, limit_area="inside")
        if len(hours := doses.index[doses > 0]):
            note = f"up to {feature.show(doses.max())}" if feature.unit else ""
            track = Track(feature.label, note, 0, 1, "treatment")
            track.paths.append(("given", "".join(f"M{hour - 0.5} 50h1" for hour in hours), ""))
            yield track


def _known(stay: Stay, shown: list[str], hours: np.ndarray) -> list[str]:
    carried, estimates = stay.readings[shown].ffill().loc[hours], stay.estimates.reindex(hours)
    lines = []
    for estimate, values in zip(estimates, carried.to_numpy(), strict=True):
        pairs = zip((stay.features[name] for name in shown), values, strict=True)
        said = [f"{f.label} {f.show(value)}" for f, value in pairs if not np.isnan(value)]
        lines.append(
            "; ".join(
                [f"estimate {stay.model.outcome.show(estimate)}"] * (not np.isnan(estimate)) + said
            )
        )
    return lines
