"""Submodular pick: the few LIME explanations that together cover a class's important conditions."""

import numpy as np
import pandas as pd

CONDITIONS_PER_CASE = 10


def pick(weights: np.ndarray, count: int) -> list[int]:
    """Rows of `weights` [case, condition], chosen greedily by the importance that they add."""
    uncovered = np.sqrt(np.abs(weights).sum(0))
    chosen: list[int] = []
    for _ in range(min(count, len(weights))):
        gains = (weights != 0) @ uncovered
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        uncovered[weights[chosen[-1]] != 0] = 0
    return chosen


def submodular_pick(
    attributions: pd.DataFrame, cases: pd.DataFrame, count: int = 3
) -> dict[str, list[str]]:
    """Predicted class -> ids. Classes are kept apart, so each gets its own typical cases."""
    rows = attributions[attributions["method"] == "lime"]
    strongest = rows.iloc[np.argsort(-rows["attribution"].abs().to_numpy(), kind="stable")]
    top = strongest.groupby("id").head(CONDITIONS_PER_CASE)
    picks = {}
    for name, own in top.groupby(top["id"].map(cases.set_index("id")["prediction"])):
        weights = own.pivot_table("attribution", "id", ["feature", "shown"], fill_value=0)
        picks[str(name)] = weights.index[pick(weights.to_numpy(), count)].tolist()
    return picks
