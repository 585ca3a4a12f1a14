"""The figures of one case's attributions, for each kind of data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from datamodules.core.schema import Schema
from explain.checks.faithfulness import marked, verdict
from explain.figures import common as figures
from explain.figures import grid as grid_figures
from explain.figures import table as table_figures
from explain.methods.catalogue import METHODS
from explain.results import Explanations
from zoo.core.model import Model
from zoo.protopnet import ProtoPNet

type Panel = Callable[[], Figure]


def case_panels(model: Model, result: Explanations, case: str) -> Iterator[tuple[str, Panel]]:
    """(method, a function that draws it) for each method that has something to draw."""
    for method, checks in result.summary().items():
        panel = PANELS[model.schema.task.kind](model, result, case, method, checks)
        if panel is not None:
            yield method, panel
    if isinstance(model, ProtoPNet) and "prototypes" in result.cases and model.sources:
        row, examples = result.cases.set_index("id").loc[case], model.examples.cpu().numpy()
        yield "parts", partial(grid_figures.prototypes, row, examples, model.schema)


def preferred_panel(goals: Sequence[Mapping[str, Any]], schema: Schema) -> Figure:
    return (grid_figures if schema.task.grid else table_figures).preferred(goals, schema)


def _heat(model: Model, result: Explanations, case: str, method: str, checks: Any) -> Panel | None:
    cells = result.cells(case, method)
    title = f"{METHODS[method].title}: the effect of each value (red raises the estimate)"
    return (
        partial(figures.heat, cells, model.schema, marked(title, verdict(checks, "hours")))
        if len(cells)
        else None
    )


def _trace(model: Model, result: Explanations, case: str, method: str, checks: Any) -> Panel | None:
    trace = result.cases.set_index("id")["trace"][case]
    events, title = result.cells(case, method), METHODS[method].title
    passed = verdict(checks, "events" if "events" in checks else "value")
    if not len(events):
        # The method scored whole activities, so each event gets an equal share.
        factors = result.factors_of(case, method)
        events = pd.DataFrame({"feature": trace}).reset_index(names="step").merge(factors)
        events["attribution"] /= events["value"]
        title += ", shared equally among an activity's events"
    return (
        partial(figures.trace, events, len(trace), marked(title, passed)) if len(events) else None
    )


def _waterfall(
    model: Model, result: Explanations, case: str, method: str, checks: Any
) -> Panel | None:
    factors = result.factors_of(case, method)
    if "completeness_error" not in checks or not len(factors):
        return None
    start = result.cases.set_index("id")["baseline_estimate"][case]
    title = marked(METHODS[method].title, verdict(checks))
    return partial(
        table_figures.waterfall, factors, title, start if checks["scale"] == "probability" else None
    )


def _picture(
    model: Model, result: Explanations, case: str, method: str, checks: Any
) -> Panel | None:
    row, task = result.cases.set_index("id").loc[case], model.schema.task
    title = f"{METHODS[method].title}: red speaks for “{task.say(row['class'])}”, blue against"
    draw = grid_figures.signal if task.rate else grid_figures.image
    return partial(draw, row, method, model.schema, marked(title, verdict(checks)))


PANELS = {
    "icu": _heat,
    "event_log": _trace,
    "table": _waterfall,
    "eeg": _picture,
    "images": _picture,
}
