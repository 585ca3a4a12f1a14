"""Figures for tables: waterfalls, beeswarms, importance, effect curves and trees."""

import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from datamodules.core.schema import Schema
from explain.figures.style import BLUE, GREY, ORANGE, Panel, in_units, short, styled
from explain.results import Explanations
from zoo.core.model import Model

ROWS = 10


def panels(model: Model, result: Explanations, case: str, method: str) -> Iterator[Panel]:
    factors, checks = result.factors_of(case, method), result.summary()[method]
    if "completeness_error" in checks and len(factors):
        on_scale = checks["scale"] == model.outcome.scale
        start = result.case(case)["baseline_estimate"] if on_scale else None
        yield method, partial(waterfall, factors, result.title(method), start)


@styled
def waterfall(factors: pd.DataFrame, title: str, start: float | None) -> Figure:
    """One case's factors, largest first, from the baseline's estimate if that is on their scale."""
    factor, unit = in_units(factors["scale"].iloc[0])
    top, rest = factors.head(ROWS - 1), factors.iloc[ROWS - 1 :]
    names = [short(f"{row.label}: {row.shown}", 46) for row in top.itertuples()]
    amounts = list(top["attribution"] * factor)
    if len(rest):
        names, amounts = (
            [*names, f"{len(rest)} others"],
            [*amounts, rest["attribution"].sum() * factor],
        )
    ends = (start or 0) * factor + np.cumsum([0, *amounts[::-1]])
    figure = Figure(figsize=(10, 2.9))
    axes = figure.add_axes((0.33, 0.17, 0.63, 0.73))
    colours = [ORANGE if amount > 0 else BLUE for amount in amounts[::-1]]
    bars = axes.barh(
        range(len(names)), np.diff(ends), left=ends[:-1], color=colours, tick_label=names[::-1]
    )
    axes.bar_label(
        bars,
        [f"{amount:+.2g}" if abs(amount) < 10 else f"{amount:+.0f}" for amount in amounts[::-1]],
        padding=3,
        size=8,
    )
    axes.axvline(ends[0], color=GREY, linestyle=":")
    axes.use_sticky_edges = False
    axes.margins(x=0.1, y=0.02)
    axes.set(title=title, xlabel=f"{unit}, from the reference (dotted)")
    return figure


@styled
def beeswarm(factors: pd.DataFrame, title: str) -> Figure:
    """A dot for each case and feature, coloured by the value's rank. Categories are grey."""
    factor, unit = in_units(factors["scale"].iloc[0])
    order = factors["attribution"].abs().groupby(factors["label"]).sum().nlargest(ROWS).index[::-1]
    figure = Figure(figsize=(5, 3.4))
    axes = figure.add_axes((0.38, 0.14, 0.49, 0.77))
    width = np.ptp(factors["attribution"]) / 40 or 1
    for height, label in enumerate(order):
        own = factors[factors["label"] == label]
        pile = own.groupby((own["attribution"] / width).round()).cumcount()
        offset = (pile + 1) // 2 * (-1) ** pile
        at = own["attribution"] * factor, height + 0.4 * offset / max(offset.abs().max(), 4)
        rank = own["value"].rank(pct=True)
        axes.scatter(at[0][rank.isna()], at[1][rank.isna()], s=9, color=GREY, lw=0)
        dots = axes.scatter(*at, c=rank, s=9, cmap="coolwarm", vmin=0, vmax=1, lw=0)
    axes.axvline(0, color=GREY, lw=0.5)
    axes.set_yticks(range(len(order)), [short(label) for label in order])
    axes.set(xlabel=unit)
    scale = figure.colorbar(dots, figure.add_axes((0.89, 0.14, 0.015, 0.77)))
    scale.set_ticks([0, 1], labels=["low", "high"])
    figure.suptitle(title, x=0.02, ha="left", fontsize=10)
    return figure


@styled
def importance(rows: Sequence[dict[str, Any]]) -> Figure:
    table = pd.DataFrame(rows).dropna(axis=1)
    titles = {
        "impurity": "Impurity removed in training (share)",
        "permutation": "Rise in test loss when shuffled",
    }
    kinds = [kind for kind in titles if kind in table]
    figure = Figure(figsize=(10, 3.2))
    for i, kind in enumerate(kinds):
        top = table.nlargest(12, kind).iloc[::-1]
        axes = figure.add_axes((0.22 + 0.5 * i, 0.1, 0.26 if len(kinds) > 1 else 0.6, 0.8))
        axes.barh(
            range(len(top)), top[kind], color=BLUE, tick_label=[short(x, 34) for x in top["label"]]
        )
        axes.set_title(titles[kind], loc="right")
    return figure


@styled
def effects(views: dict[str, Any], schema: Schema) -> Figure:
    features, curves = {feature.name: feature for feature in schema.static}, views["curves"]
    lines = -(-len(curves) // 3)
    figure = Figure(figsize=(10, 2.3 * lines + 0.4))
    margins = {"left": 0.06, "right": 0.99, "top": 1 - 0.1 / lines, "bottom": 0.28 / lines}
    grid = figure.add_gridspec(lines, 3, hspace=0.45, wspace=0.25, **margins)
    for i, found in enumerate(curves):
        axes, feature = figure.add_subplot(grid[i // 3, i % 3]), features[found["feature"]]
        x, average = found["grid"], np.array(found["partial_dependence"])
        if feature.categories is not None or len(x) <= 2:
            axes.set_xticks(range(len(x)), [short(feature.show(value), 12) for value in x], size=7)
            x = range(len(x))
        axes.plot(x, np.transpose(found["ice"]), color=GREY, alpha=0.25, lw=0.5)[0].set_label(
            "single cases (ICE)"
        )
        axes.plot(x, average, color=BLUE, lw=2.2, marker=".", label="partial dependence")
        if found["ale"] is not None:
            level = np.array(found["ale"]) + np.mean(average - found["ale"])
            axes.plot(
                x, level, "--", color=ORANGE, label="accumulated local effects, at the same level"
            )
        axes.set_title(short(feature.label) + (f" ({feature.unit})" if feature.unit else ""))
        if views.get("scale", "probability") == "probability":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    fullest = max(figure.axes, key=lambda axes: len(axes.lines))
    figure.legend(*fullest.get_legend_handles_labels(), loc="lower center", ncols=3)
    return figure


@styled
def tree(outline: Sequence[dict[str, Any]], passed: Collection[int] = ()) -> Figure:
    """From the root on the left to the leaves on the right, with the `passed` nodes in bold."""
    places: dict[int, tuple[int, float]] = {}
    leaves: list[int] = []

    def place(node: int, depth: int) -> float:
        heights = [place(branch, depth + 1) for branch in outline[node].get("branches", ())]
        leaves.extend([] if heights else [node])
        places[node] = depth, float(np.mean(heights)) if heights else -len(leaves)
        return places[node][1]

    place(0, 0)
    deepest = max(depth for depth, _ in places.values())
    figure = Figure(figsize=(max(10, 1.7 * deepest + 1.5), 0.5 * len(leaves) + 0.4))
    axes = figure.add_axes(
        (0, 0, 1, 1), xlim=(-0.1, deepest + 0.9), ylim=(-len(leaves) - 0.6, -0.1)
    )
    axes.axis("off")
    for node, (x, y) in places.items():
        own = outline[node]
        for branch, condition in zip(
            own.get("branches", ()), own.get("conditions", ()), strict=True
        ):
            taken, height = branch in passed, places[branch][1]
            colour = ORANGE if taken else GREY
            axes.plot([x, x, x + 1], [y, height, height], color=colour, lw=2.5 if taken else 0.8)
            words = "\n".join(textwrap.wrap(f"{short(own['label'], 28)} {condition}", 27))
            axes.text(x + 0.04, height + 0.05, words, size=7.5, weight="bold" if taken else None)
        if "class" in own:
            box = {
                "boxstyle": "round",
                "fc": "#fde7d6" if node in passed else "#eef3f7",
                "ec": "none",
            }
            axes.text(
                x + 0.04,
                y,
                own.get("shown") or f"{short(own['class'], 14)} ({own['probability']:.0%})",
                va="center",
                bbox=box,
            )
    return figure


@styled
def preferred(goals: Sequence[Mapping[str, Any]], schema: Schema) -> Figure:
    """For each goal, the features that its preferred input moves most; of a series, its mean."""
    figure = Figure(figsize=(10, 3.3 * -(-len(goals) // 2)), layout="constrained")
    typical, spread = np.array([(f.typical, f.spread) for f in schema.features]).T
    for number, goal in enumerate(goals):
        axes = figure.add_subplot(-(-len(goals) // 2), 2, number + 1)
        values = np.array(
            [
                [*pd.DataFrame(case["series"], dtype=float).mean(), *case["static"]]
                for case in (goal, *goal["cases"])
            ],
            dtype=float,
        )
        moves = (values - typical) / spread
        top = np.argsort(-np.abs(np.nan_to_num(moves[0])))[: min(ROWS, np.count_nonzero(moves[0]))][
            ::-1
        ]
        names = [
            short(f"{schema.features[i].label} {schema.features[i].show(values[0, i])}", 40)
            for i in top
        ]
        axes.barh(range(len(top)), moves[0, top], color=BLUE, tick_label=names)
        axes.plot(moves[1:, top].T.clip(-4, 4), range(len(top)), "o", color=ORANGE, ms=4)
        axes.set(
            title=f"Made up for “{short(goal['goal'])}”; dots are real cases",
            xlabel="standard deviations from typical",
        )
    return figure
