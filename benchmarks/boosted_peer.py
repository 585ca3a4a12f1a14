"""LightGBM on summaries of each PhysioNet 2012 stay, on the folds of a finished run."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import Dataset, train
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.race import Row
from datamodules.core.splits import split_patients
from datamodules.icu.source import IcuSource

SETTINGS = {
    "objective": "binary", "learning_rate": 0.02, "num_leaves": 15, "feature_fraction": 0.15,
    "bagging_fraction": 0.8, "bagging_freq": 1, "min_data_in_leaf": 30, "lambda_l2": 10,
    "max_bin": 63, "verbose": -1,
}  # fmt: skip


def lightgbm(data: Path) -> Iterator[Row]:
    """The folds are those of `folds=5 seed=0`. It trains on their validation patients too."""
    cohort = IcuSource().read(data / "physionet2012")
    hours = pd.DataFrame(cohort.series).assign(stay=np.arange(len(cohort)).repeat(48))
    summaries = ["first", "last", "mean", "min", "max", "std", "count"]
    windows = (hours[hours.index % 48 >= 48 - last].groupby("stay") for last in (48, 24, 12))
    x = np.hstack([cohort.static, *(window.agg(summaries) for window in windows)])
    fold, labels = np.zeros(len(cohort)), cohort.outcomes()
    for k in range(5):
        fold[split_patients(cohort, seed=0, validation=0.15, test=0, folds=5, fold=k).test] = k
    x, risk = x.astype(np.float32), np.zeros(len(labels))
    for own in (fold == k for k in range(5)):
        risk[own] = train(SETTINGS, Dataset(x[~own], labels[~own]), 500).predict(x[own])
    scores = {"auroc": roc_auc_score(labels, risk), "auprc": average_precision_score(labels, risk)}
    yield {"name": "LightGBM"} | scores
