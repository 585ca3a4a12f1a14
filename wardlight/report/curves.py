"""The curves behind the scores as tables of x and y, for charts that overlay across runs.

Each has a fixed, even grid, so that no point of it is one patient's.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve, roc_curve

from datamodules.core.survival import kaplan_meier
from datamodules.core.task import Task
from wardlight.report.plots import net_benefit
from zoo.outcomes.survival_scores import reported

GRID = np.linspace(0, 1, 101)

type Curve = tuple[str, pd.DataFrame, int]
"""Its name; its x, y and perhaps a line's name; and the number of groups that share the rows."""


def curves(
    rows: pd.DataFrame, task: Task, smooth: Mapping[str, Sequence[float]]
) -> Iterator[Curve]:
    if smooth:
        yield "calibration", pd.DataFrame(smooth)[["estimated", "observed"]], 1
    own = {"classes": _classes, "number": _number, "survival": _survival}[task.target_type]
    yield from own(rows, task)


def _classes(rows: pd.DataFrame, task: Task) -> Iterator[Curve]:
    """Of more than two classes, the mean of each one's curve against the rest."""
    sensitivity, precision, benefit, thresholds = [], [], [], GRID[:-10]
    for name in task.classes[len(task.classes) == 2 :]:
        event, risk = (rows["label"] == name).to_numpy(), rows[f"p_{name}"].to_numpy()
        if 0 < event.sum() < len(event):
            sensitivity.append(np.interp(GRID, *roc_curve(event, risk)[:2]))
            precise, recall = (own[-2::-1] for own in precision_recall_curve(event, risk)[:2])
            precision.append(precise[recall.searchsorted(GRID)])
            benefit.append(net_benefit(risk, event, thresholds))
    if not sensitivity:
        return
    found = {
        "roc": {"1 - specificity": GRID, "sensitivity": np.mean(sensitivity, 0)},
        "precision_recall": {"recall": GRID, "precision": np.mean(precision, 0)},
    }
    if not task.estimates:
        found["decision"] = {"threshold": thresholds, "net benefit": np.mean(benefit, 0)}
    yield from ((name, pd.DataFrame(columns), 1) for name, columns in found.items())


def _number(rows: pd.DataFrame, task: Task) -> Iterator[Curve]:
    errors = np.sort((rows["prediction"] - rows["label"]).abs())
    tolerances = 3 * errors.mean() * GRID
    within = errors.searchsorted(tolerances, "right") / len(errors)
    yield "errors", pd.DataFrame({"absolute error": tolerances, "share within": within}), 1


def _survival(rows: pd.DataFrame, task: Task) -> Iterator[Curve]:
    times, events = rows["time"].to_numpy(), rows["label"].to_numpy() == 1
    thirds, at = (
        np.ceil(3 * rows["risk"].rank(pct=True)).to_numpy(),
        max(reported(rows)) * GRID[::5],
    )
    lines = [
        pd.DataFrame(
            {"time": at, "event-free": kaplan_meier(times[own], events[own], at), "risk": name}
        )
        for third, name in enumerate(("lowest", "middle", "highest"), 1)
        if (own := thirds == third).any()
    ]
    yield "kaplan_meier", pd.concat(lines), len(lines)
