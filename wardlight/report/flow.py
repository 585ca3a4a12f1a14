"""The participant flow diagram."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from datamodules.core.task import Task
from explain.figures.style import GREY, short, styled

WIDTH, LINE, GAP = 10, 0.165, 0.3
"""In inches, which are also the diagram's coordinates, from the top left."""
STEM = 2.2
MOST_CLASSES = 6


@styled
def diagram(flow: Mapping[str, Any], task: Task) -> Figure:
    """`flow` is that of `metrics.json`."""
    figure, unit = Figure(), flow["unit"]
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    top = 0.05
    if flow["excluded"]:
        top = _box(axes, STEM, top, 3.4, f"{flow['source']:,} {unit} in the data")
        top = _step(axes, top, "Excluded", flow["excluded"])
    top = _box(axes, STEM, top, 3.4, f"{flow['eligible']:,} {unit} in the study")
    if flow["left_out"]:
        title = "Tested in no fold" if "folds" in flow else "Left out"
        top = _step(axes, top, title, flow["left_out"], arrow=False)
    fork, ends = top + GAP / 2, []
    for place, (name, sizes) in enumerate(flow["parts"].items()):
        middle = STEM + 3 * place
        axes.plot([STEM, STEM, middle], [top, fork, fork], color=GREY, lw=0.9)
        _arrow(axes, (middle, fork), (middle, fork + GAP))
        title = f"Tested, in {len(flow['folds'])} folds" if "folds" in flow else name.capitalize()
        ends.append(_box(axes, middle, fork + GAP, 2.7, _part(title, sizes, unit, task)))
    height = max(ends) + 0.05
    axes.set(xlim=(0, WIDTH), ylim=(height, 0))
    figure.set_size_inches(WIDTH, height)
    return figure


def _part(title: str, sizes: Mapping[str, Any], unit: str, task: Task) -> str:
    lines = [title, f"{sizes['cases']:,} {unit}"]
    if sizes["patients"] != sizes["cases"]:
        lines[1] += f" of {sizes['patients']:,} patients"
    classes = list(sizes.get("classes", {}).items())
    if task.target_type == "survival":
        lines.append(f"{classes[1][1]:,} with the event, {classes[0][1]:,} censored")
    elif len(classes) <= MOST_CLASSES:
        lines += [f"{count:,} “{short(task.say(name), 28)}”" for name, count in classes]
    return "\n".join(lines)


def _step(
    axes: Axes, top: float, title: str, causes: Mapping[str, int], arrow: bool = True
) -> float:
    """The stem from `top`, with a box of those who leave it. Returns where it ends."""
    lines = (fill(f"{n:,} {cause}", 72, subsequent_indent="    ") for cause, n in causes.items())
    text = "\n".join([f"{title}: {sum(causes.values()):,}", *lines])
    bottom = _box(axes, 7.1, top + GAP / 2, 5.4, text, aside=True) + GAP / 2
    _arrow(axes, (STEM, (top + bottom) / 2), (4.4, (top + bottom) / 2))
    _arrow(axes, (STEM, top), (STEM, bottom), "-|>" if arrow else "-")
    return bottom


def _box(
    axes: Axes, middle: float, top: float, width: float, text: str, aside: bool = False
) -> float:
    """Returns its lower edge."""
    height = LINE * (text.count("\n") + 2)
    colour = "white" if aside else "#f2f6f9"
    axes.bar(middle, height, width, top, color=colour, edgecolor=GREY, lw=0.9)
    x, side = (middle - width / 2 + 0.12, "left") if aside else (middle, "center")
    axes.text(x, top + height / 2, text, ha=side, va="center", linespacing=1.3)
    return top + height


def _arrow(
    axes: Axes, start: tuple[float, float], end: tuple[float, float], head: str = "-|>"
) -> None:
    style = {"arrowstyle": head, "color": GREY, "lw": 0.9, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=style)
