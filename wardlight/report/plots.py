"""ROC, precision-recall and calibration curves."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from datamodules.schema import Task
from explain.style import GREY, PALETTE, short, styled


@styled
def scores(rows: pd.DataFrame, task: Task) -> Figure:
    figure = Figure(figsize=(10, 3.2))
    margins = {"left": 0.06, "right": 0.99, "bottom": 0.15, "top": 0.91, "wspace": 0.3}
    roc, recall, calibration = figure.subplots(1, 3, gridspec_kw=margins)
    classes, top = task.classes[len(task.classes) == 2 :], 0.0
    for name, colour in zip(classes, cycle(PALETTE)):
        event, risk = rows["label"] == name, rows[f"p_{name}"]
        if event.nunique() == 2:
            roc.plot(*roc_curve(event, risk)[:2], color=colour, label=short(name, 16))
            curve = precision_recall_curve(event, risk)[1::-1]
            recall.plot(*curve, color=colour, drawstyle="steps-post")
        recall.axhline(event.mean(), color=colour, linestyle=":")
        group = np.ceil(np.clip(len(rows) // 20, 3, 10) * risk.rank(pct=True))
        estimated, observed = risk.groupby(group).mean(), event.groupby(group).mean()
        calibration.plot(estimated, observed, "o-", color=colour, markersize=4)
        top = max(top, estimated.max(), observed.max())
    roc.plot([0, 1], [0, 1], ":", color=GREY)
    calibration.plot([0, top], [0, top], ":", color=GREY)
    roc.set(title="ROC", xlabel="1 − specificity", ylabel="sensitivity")
    recall.set(title="Precision and recall", xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    calibration.set(title="Calibration, in equal groups", xlabel="estimated", ylabel="observed")
    if len(classes) > 1:
        roc.legend(fontsize=8)
    return figure
