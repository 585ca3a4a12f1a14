"""Attributions along a trace of events."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from explain.figures.style import GREY, Panel, in_units, short, styled
from explain.results import Explanations
from zoo.core.model import Model

ACTIVITIES = 8


def panels(model: Model, result: Explanations, case: str, method: str) -> Iterator[Panel]:
    names, events, note = result.case(case)["trace"], result.cells(case, method), ""
    part = "events" if "events" in result.summary()[method] else "value"
    if not len(events):
        factors = result.factors_of(case, method)
        events = pd.DataFrame({"feature": names}).reset_index(names="step").merge(factors)
        events["attribution"] /= events["value"]
        note = ", shared equally among an activity's events"
    if len(events):
        yield method, partial(trace, events, len(names), result.title(method, note, part))


@styled
def trace(events: pd.DataFrame, length: int, title: str) -> Figure:
    """Attributions along a trace, on one line for each of the activities that matter most."""
    factor, unit = in_units(events["scale"].iloc[0])
    amounts = events["attribution"] * factor
    top = amounts.abs().groupby(events["feature"]).sum().nlargest(ACTIVITIES).index
    line = pd.Index(top).get_indexer(events["feature"]) % (len(top) + 1)
    figure = Figure(figsize=(10, 2.3))
    axes = figure.add_axes((0.27, 0.19, 0.64, 0.69))
    limit, order = max(amounts.abs().max(), 1e-9), np.argsort(amounts.abs().to_numpy())
    sizes = 12 + 90 * amounts.abs() / limit
    x, y, colour, size = (
        np.asarray(v)[order] for v in (events["step"].astype(int), line, amounts, sizes)
    )
    dots = axes.scatter(
        x,
        y,
        size,
        colour,
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        ec=GREY,
        lw=0.3,
        rasterized=length > 200,
    )
    axes.set_yticks(
        range(len(top) + 1),
        [*(short(name, 42) for name in top), "other activities" * (len(top) in line)],
        size=8,
    )
    axes.set(xlabel="event", xlim=(-1 - length / 100, length * 1.01), ylim=(len(top) + 0.6, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.suptitle(title, x=0.01, ha="left", fontsize=10)
    figure.colorbar(dots, figure.add_axes((0.92, 0.19, 0.012, 0.69)), label=unit)
    return figure
