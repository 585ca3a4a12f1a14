"""Figures for EEG and images: heat beside the marks, prototypes, and a recording's course."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from datamodules.core.schema import Schema
from datamodules.core.task import GridTask
from explain.figures.style import GREY, ORANGE, Panel, short, styled
from explain.results import Explanations
from zoo.core.model import Model
from zoo.protopnet import ProtoPNet

MARK = "#009E73"
PROTOTYPES_SHOWN = 3
PART_SECONDS, PART_SHARE = 1.0, 0.35
"""About what a cell of a feature map sees most of."""


def panels(model: Model, result: Explanations, case: str, method: str) -> Iterator[Panel]:
    row, schema = result.case(case), model.schema
    note = f": red speaks for “{model.task.say(row['class'])}”, blue against"
    draw = signal if _task(schema).rate else image
    yield method, partial(draw, row, method, schema, result.title(method, note))
    if method == "prototypes" and cast(ProtoPNet, model).sources:
        yield (
            "parts",
            partial(prototypes, row, cast(ProtoPNet, model).examples.cpu().numpy(), schema),
        )


def _task(schema: Schema) -> GridTask:
    return cast(GridTask, schema.task)


def _montage(
    axes: Axes, series: np.ndarray, schema: Schema, rows: Sequence[int], gain: float = 0
) -> None:
    """[sample, channel] as traces at heights 0, 1, ... `gain` is the µV between two of them."""
    seconds, values = np.arange(len(series)) / _task(schema).rate, series[:, rows]
    gain = gain or _gain(values)
    axes.plot(seconds, np.arange(len(rows)) - values / gain, color="black", lw=0.5, rasterized=True)
    axes.set_yticks(range(len(rows)), [short(schema.series[i].label, 9) for i in rows], size=7)
    axes.set(xlim=(0, len(series) / _task(schema).rate), ylim=(len(rows) - 0.4, -0.6))


def _gain(values: np.ndarray) -> float:
    size = np.quantile(np.abs(np.nan_to_num(values)), 0.999) * (2 if values.shape[1] == 1 else 1.2)
    return float(f"{size:.2g}") or 1.0


def _image(axes: Axes, series: np.ndarray, schema: Schema) -> None:
    pixels = np.broadcast_to(series, (len(series), 3)).reshape(*_task(schema).grid, 3)
    axes.imshow((pixels / 255).clip(0, 1), extent=(0, 1, 1, 0), interpolation="bilinear")
    axes.set_axis_off()


def _series(case: Mapping[str, Any], schema: Schema) -> np.ndarray:
    return np.asarray(case["series"], dtype=float).reshape(-1, len(schema.series))


def _heat(axes: Axes, heat: np.ndarray, extent: tuple[float, ...], **more: Any) -> None:
    limit = max(float(np.abs(heat).max()), 1e-30)
    axes.imshow(heat, "RdBu_r", vmin=-limit, vmax=limit, extent=extent, **more)  # type: ignore[arg-type]


@styled
def signal(case: Mapping[str, Any], method: str, schema: Schema, title: str) -> Figure:
    series, count = _series(case, schema), len(schema.series)
    height = 1.7 + 0.2 * count
    figure = Figure(figsize=(10, height))
    axes = figure.add_axes((0.07, 0.45 / height, 0.92, 1 - 0.75 / height))
    extent = (0, len(series) / _task(schema).rate, count - 0.5, -0.5)
    heat = np.reshape(case[f"heat_{method}"], (count, -1))
    _heat(axes, heat, extent, aspect="auto", alpha=0.75, interpolation="none")
    _montage(axes, series, schema, range(count))
    marked = np.reshape(case["marks"] if np.ndim(case["marks"]) else series.T * 0 > 0, (count, -1))
    for row, own in enumerate(marked):
        for start, stop in (
            np.flatnonzero(np.diff(np.r_[0, own, 0])).reshape(-1, 2) / _task(schema).rate
        ):
            axes.hlines(row + 0.45, start, stop, color=MARK, lw=3)
    legend = f"{_gain(series):g} µV for each row" + "; green: the marked seizure" * bool(
        marked.any()
    )
    axes.set(title=title, xlabel=f"seconds ({legend})")
    return figure


@styled
def image(case: Mapping[str, Any], method: str, schema: Schema, title: str) -> Figure:
    figure = Figure(figsize=(5, 2.9))
    margins = {"left": 0.01, "right": 0.99, "bottom": 0.07, "top": 0.88, "wspace": 0.03}
    heat = np.reshape(case[f"heat_{method}"], _task(schema).grid)
    marked = np.ndim(case["marks"]) and np.any(case["marks"])
    for axes in figure.subplots(1, 2, gridspec_kw=margins):
        _image(axes, _series(case, schema), schema)
        if marked:
            outline = np.reshape(case["marks"], heat.shape).astype(float)
            axes.contour(outline, [0.5], colors=MARK, origin="lower", extent=(0, 1, 0, 1))
    opacity = 0.85 * np.sqrt(np.abs(heat) / max(np.abs(heat).max(), 1e-30))
    _heat(axes, heat, (0, 1, 1, 0), alpha=opacity, interpolation="bilinear")
    figure.suptitle(title, x=0.01, ha="left", fontsize=9, wrap=True)
    figure.text(0.01, 0.02, "Green: the marked region." * bool(marked), size=8, color=GREY)
    return figure


@styled
def prototypes(case: Mapping[str, Any], examples: np.ndarray, schema: Schema) -> Figure:
    """The prototypes with the most points: each one's part of the case, and of its own."""
    shown = sorted(case["prototypes"], key=lambda each: -abs(each["points"]))[:PROTOTYPES_SHOWN]
    figure = Figure(figsize=(10, 0.3 + 1.1 * len(shown) if _task(schema).rate else 2.2))
    layout = (len(shown), 2) if _task(schema).rate else (1, 2 * len(shown))
    margins = {
        "left": 0.07 if _task(schema).rate else 0.01,
        "right": 0.99,
        "hspace": 0.9,
        "wspace": 0.16,
    }
    top = 1 - 0.22 / figure.get_figheight() if _task(schema).rate else 0.8
    panels = figure.subplots(
        *layout, gridspec_kw=margins | {"top": top, "bottom": 0.25 / figure.get_figheight()}
    )
    joint = " " if _task(schema).rate else "\n"
    for (left, right), each in zip(np.reshape(panels, (-1, 2)), shown, strict=True):
        pair = _series(case, schema), examples[each["prototype"]]
        places = each["here"], each["there"]
        traces = [s[:, int(at[0] * s.shape[1])] for s, at in zip(pair, places, strict=True)]
        sides = zip((left, right), pair, places, strict=True)
        for axes, series, (down, across) in sides:
            box: dict[str, Any] = {"fill": False, "ec": ORANGE, "lw": 2}
            if _task(schema).rate:
                row, second = (
                    int(down * len(schema.series)),
                    across * len(series) / _task(schema).rate,
                )
                _montage(
                    axes, series, schema, [row], 2 * float(np.abs(np.nan_to_num(traces)).max())
                )
                axes.axvspan(second - PART_SECONDS / 2, second + PART_SECONDS / 2, **box)
            else:
                _image(axes, series, schema)
                corner = across - PART_SHARE / 2, down - PART_SHARE / 2
                axes.add_patch(Rectangle(corner, PART_SHARE, PART_SHARE, **box))
        measured = f"similarity {each['similarity']:.2f},{joint}{each['points']:+.2f} points"
        left.set_title(f"This part:{joint}{measured}", size=8)
        source = short(each["source"].removeprefix("training case "), 24)
        right.set_title(
            f"That part of training case{joint}{source}{joint}({short(each['class'])})", size=8
        )
    return figure


@styled
def preferred(goals: Sequence[Mapping[str, Any]], schema: Schema) -> Figure:
    """A row for each goal: its preferred input, then the real cases."""
    each = 0.9 + 0.17 * len(schema.series) if _task(schema).rate else 2.3
    figure = Figure(figsize=(10, (each + 0.3) * len(goals)), layout="constrained")
    panels = figure.subplots(len(goals), 1 + len(goals[0]["cases"]), squeeze=False)
    for row, goal in zip(panels, goals, strict=True):
        for axes, case in zip(row, [goal, *goal["cases"]], strict=True):
            if _task(schema).rate:
                series = _series(case, schema)
                _montage(axes, series, schema, range(len(schema.series)))
                axes.set_xlabel(f"seconds ({_gain(series):g} µV for each row)", size=7)
            else:
                _image(axes, _series(case, schema), schema)
            name = short(case["id"], 24) if "id" in case else f"Made up for “{short(goal['goal'])}”"
            axes.set_title(f"{name}: {case['activation']:.1f}", size=8)
    return figure


@styled
def recording(rows: pd.DataFrame) -> Figure:
    """The windows of one recording, as a prediction table."""
    figure = Figure(figsize=(10, 1.8))
    axes = figure.add_axes((0.06, 0.25, 0.93, 0.6))
    per, unit = (60, "minutes") if rows["end"].max() > 600 else (1, "seconds")
    edges = np.r_[rows["start"], rows["end"].iloc[-1]] / per
    axes.stairs(
        rows["p_seizure"], edges, color="black", lw=0.8, baseline=None, rasterized=len(rows) > 2000
    )
    bands = {"prediction": (ORANGE, "detected", 1.08), "label": (MARK, "marked", 1.2)}
    for column, (colour, label, height) in bands.items():
        if column in rows and len(own := rows[rows[column] == "seizure"]):
            spans = own["start"] / per, own["end"] / per
            axes.hlines([height] * len(own), *spans, color=colour, lw=5, label=label)
    axes.set(xlabel=unit, xlim=edges[[0, -1]], ylim=(-0.03, 1.3), yticks=[0, 0.5, 1])
    axes.set_title(f"{short(rows['recording'].iloc[0], 60)}: probability of a seizure")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="upper right", ncols=2, fontsize=8)
    return figure
