"""Zekiye and Kut's heart-failure forest, with SMOTE before the split as they did, and after it."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.race import Row

TREES, SPLITS, TEST_SHARE, FEATURES = 11, 200, 0.2, 8


def heart_failure(data: Path) -> Iterator[Row]:
    """The paper chose its subset by test score, so the first protocol does that too."""
    table = pd.read_csv(next((data / "heart-failure").glob("*.csv"))).drop(columns="time")
    labels = table.pop("DEATH_EVENT").to_numpy()

    def f1(columns: list[str], seed: int, smote_first: bool) -> float:
        x, y = table[columns].to_numpy(), labels
        if smote_first:
            x, y = SMOTE(random_state=seed).fit_resample(StandardScaler().fit_transform(x), y)
        x, x_test, y, y_test = train_test_split(x, y, test_size=TEST_SHARE, random_state=seed)
        if not smote_first:
            scaler = StandardScaler().fit(x)
            x, y = SMOTE(random_state=seed).fit_resample(scaler.transform(x), y)
            x_test = scaler.transform(x_test)
        forest = RandomForestClassifier(TREES, random_state=seed).fit(x, y)
        return float(f1_score(y_test, forest.predict(x_test)))

    subsets = [list(subset) for subset in combinations(table.columns, FEATURES)]
    columns = max(subsets, key=lambda subset: f1(subset, 0, smote_first=True))
    for name, first in {
        "SMOTE before the split": True,
        "SMOTE in the training part": False,
    }.items():
        scores = [f1(columns, seed, first) for seed in range(SPLITS)]
        yield {
            "name": name,
            "mean_f1": np.mean(scores),
            "best_f1": max(scores),
            "features": columns,
        }
