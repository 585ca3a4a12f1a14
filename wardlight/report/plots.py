"""ROC, precision-recall and calibration curves."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from datamodules.schema import Task
from explain.style import BLUE, GREY, styled


@styled
def scores(rows: pd.DataFrame, task: Task) -> Figure:
    event, risk = rows["label"] == task.classes[-1], rows[f"p_{task.classes[-1]}"]
    figure = Figure(figsize=(10, 3.2))
    margins = {"left": 0.06, "right": 0.99, "bottom": 0.15, "top": 0.91, "wspace": 0.3}
    roc, recall, calibration = figure.subplots(1, 3, gridspec_kw=margins)
    chance = {"color": GREY, "linestyle": ":"}
    if event.nunique() == 2:
        roc.plot(*roc_curve(event, risk)[:2], color=BLUE)
        recall.plot(*precision_recall_curve(event, risk)[1::-1], color=BLUE, drawstyle="steps-post")
    roc.plot([0, 1], [0, 1], **chance)
    roc.set(title="ROC", xlabel="1 − specificity", ylabel="sensitivity")
    recall.axhline(event.mean(), **chance)
    recall.set(title="Precision and recall", xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    tenth = np.ceil(10 * risk.rank(pct=True))
    estimated, observed = risk.groupby(tenth).mean(), event.groupby(tenth).mean()
    top = 1.05 * max(estimated.max(), observed.max())
    calibration.plot([0, top], [0, top], **chance)
    calibration.plot(estimated, observed, "o-", color=BLUE, markersize=4)
    calibration.set(title="Calibration, by tenths of risk", xlabel="estimated", ylabel="observed")
    return figure
