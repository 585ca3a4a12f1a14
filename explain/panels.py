"""The figures of one case's attributions, for each kind of data."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from datamodules.schema import Schema
from explain import figures, table_figures
from explain.catalogue import METHODS
from explain.checks import marked, verdict
from explain.results import Explanations

Panel = Callable[[], Figure]


def case_panels(schema: Schema, result: Explanations, case: str) -> Iterator[tuple[str, Panel]]:
    """(method, a function that draws it) for each method that has something to draw."""
    for method, checks in result.summary().items():
        panel = PANELS[schema.task.kind](schema, result, case, method, checks)
        if panel is not None:
            yield method, panel


def _heat(
    schema: Schema, result: Explanations, case: str, method: str, checks: Any
) -> Panel | None:
    cells = result.cells(case, method)
    title = f"{METHODS[method].title}: the effect of each value (red raises the estimate)"
    return (
        partial(figures.heat, cells, schema, marked(title, verdict(checks, "hours")))
        if len(cells)
        else None
    )


def _trace(
    schema: Schema, result: Explanations, case: str, method: str, checks: Any
) -> Panel | None:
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
    schema: Schema, result: Explanations, case: str, method: str, checks: Any
) -> Panel | None:
    factors = result.factors_of(case, method)
    if "completeness_error" not in checks or not len(factors):
        return None
    start = result.cases.set_index("id")["baseline_estimate"][case]
    title = marked(METHODS[method].title, verdict(checks))
    return partial(
        table_figures.waterfall, factors, title, start if checks["scale"] == "probability" else None
    )


PANELS = {"icu": _heat, "event_log": _trace, "table": _waterfall}
