"""Figures that show themselves in a notebook."""

from functools import partial

from matplotlib.figure import Figure

from datamodules.core.errors import InputError
from datamodules.core.task import ImageTask
from explain.figures.common import importance
from explain.figures.style import render
from explain.figures.table import waterfall
from explain.kinds import figures_of
from explain.results import Explanations


def displayable(figure: Figure) -> Figure:
    """Jupyter draws a figure only once pyplot has been used, unless it can draw itself."""
    vars(figure)["_repr_png_"] = partial(render, figure, "png")
    return figure


def explanation(found: Explanations, case: str | None, method: str) -> Figure:
    model, title, scale = found.model, found.title(method), found.summary()[method]["scale"]
    # A place in one image has nothing to do with that place in another.
    has_overview = len(found.cases) > 1 and not (model and isinstance(model.task, ImageTask))
    if case is None and has_overview and scale:
        return displayable(importance(found.importance(method), scale, title))
    case = found.cases["id"].iloc[0] if case is None else case
    panels = figures_of(model).panels(model, found, case, method) if model else ()
    for _, draw in panels:
        return displayable(draw())
    if (factors := found.factors_of(case, method)).empty:
        raise InputError(f"Nothing in '{case}' moves the estimate, so there is nothing to draw.")
    return displayable(waterfall(factors, title, None))
